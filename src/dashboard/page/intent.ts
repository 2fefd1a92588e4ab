// What a press of a button means.
import type { Action } from "../views.js";

/** What a question can ask besides yes or no, by the field's name. */
export type Choice = "args" | "reason" | "resume" | "catchUp" | "alone" | "force";

/** Fixed when the button is pressed, so that it cannot land on a later run. */
export interface Intent {
  action: Action;
  /** The job's id, or for many jobs what to call them. */
  job: string;
  /** The id of a run, or of a request. */
  target?: string;
  /** What was on screen: that the run was unrepaired, until when it waited, or the periods that were owed. */
  seen?: string;
  resume?: boolean;
  period?: { from: string; to: string };
  /** Where the question reads the steps that it lists. Confirming sends just those. */
  planUrl?: string;
  question?: { title: string; text: string; confirm: string; decline?: string; choices?: (Choice | false)[] };
}
