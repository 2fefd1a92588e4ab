// The buttons that change something, and the answer.
import { createContext, type ComponentChildren, type VNode } from "preact";
import { useContext, useState } from "preact/hooks";
import type { ActionResult, Step } from "../views.js";
import { call, urlOf, type Query } from "./api.js";
import { counted } from "./format.js";
import type { Intent } from "./intent.js";
import { refreshAll } from "./polling.js";
import { Question, SETTLE_MS } from "./question.js";
import { currentRoute, go, jobLink } from "./route.js";

const TOAST_MS = { good: 5000, bad: 20_000 };
/** After this long with no answer, the page says that it is waiting for one. */
const PENDING_MS = 1000;

/** The `job` of an intent that is about all the jobs of the list. */
export const THE_LIST = "these jobs";

const Acting = createContext<{ busy: string[]; begin(this: void, intent: Intent): void }>({ busy: [], begin() {} });

export function Actions({ children }: { children: ComponentChildren }): VNode {
  const [busy, setBusy] = useState<string[]>([]);
  const [asked, setAsked] = useState<Intent>();
  const [pending, setPending] = useState<Intent[]>([]);
  const [toasts, setToasts] = useState<{ message: string; tone: keyof typeof TOAST_MS }[]>([]);

  function toast(message: string, tone: keyof typeof TOAST_MS): void {
    const added = { message, tone };
    setToasts((all) => [...all, added]);
    setTimeout(() => setToasts((all) => all.filter((each) => each !== added)), TOAST_MS[tone]);
  }

  async function perform(
    intent: Intent,
    choices: Query = {},
    steps?: Step[],
    taken: (step: Step) => void = () => {},
  ): Promise<void> {
    const { action, job, target, seen, resume, period } = intent;
    setBusy((all) => [...all, job]);
    const slow = setTimeout(() => setPending((all) => [...all, intent]), PENDING_MS);
    try {
      const fields = { target, seen, resume: resume ? "on" : undefined, ...period, ...choices };
      const send = (step?: Step): Promise<ActionResult> =>
        call(urlOf(action), { ...fields, ...step?.fields, job: step?.job ?? job });
      const { message, runId } = await (steps ? takeSteps(steps, send, taken) : send());
      toast(message, "good");
      if (runId && currentRoute().job === job) go(jobLink(job, runId));
    } finally {
      clearTimeout(slow);
      setPending((all) => all.filter((each) => each !== intent));
      refreshAll();
      setTimeout(() => setBusy((all) => all.filter((each) => each !== job)), SETTLE_MS);
    }
  }

  function begin(intent: Intent): void {
    if (intent.question) setAsked(intent);
    else perform(intent).catch((error: Error) => toast(error.message, "bad"));
  }

  return (
    <Acting.Provider value={{ busy, begin }}>
      {children}
      {asked && (
        <Question
          intent={asked}
          perform={(...answers) => perform(asked, ...answers)}
          closed={() => setAsked(undefined)}
          failed={(message) => toast(message, "bad")}
        />
      )}
      <div id="toasts" role="status">
        {pending.map(({ action, job }) => (
          <p class="banner active">
            Pending: {action.replace("-", " ")} {job.split("/").at(-1)}.{" "}
            {job === THE_LIST ? "Keep this page open." : "It can still happen, also if you leave this page."}
          </p>
        ))}
        {toasts.map(({ message, tone }) => (
          <p class={`banner ${tone}`}>{message}</p>
        ))}
      </div>
    </Acting.Provider>
  );
}

/** The browser has six connections to the dashboard, and the page's polls need some. */
const STEPS_AT_ONCE = 4;

/** One step that fails stops no other. */
async function takeSteps(
  steps: Step[],
  take: (step: Step) => Promise<ActionResult>,
  taken: (step: Step) => void,
): Promise<ActionResult> {
  if (steps.length === 1) return take(steps[0]!);
  const left = steps.values();
  const errors: string[] = [];
  const work = async (): Promise<void> => {
    for (const step of left) {
      await take(step).then(
        () => taken(step),
        ({ message }: Error) => errors.push(`${step.job}: ${message}`),
      );
    }
  };
  await Promise.all(Array.from({ length: STEPS_AT_ONCE }, work));
  const message = `Done for ${counted(steps.length - errors.length, "job")}.`;
  if (errors[0]) throw new Error(`${message} For ${counted(errors.length, "job")} it failed, such as ${errors[0]}`);
  return { message };
}

export interface ButtonProps {
  label: string;
  /** For screen readers: what it is about. */
  of: string;
  /** Without one, the button keeps its place and does nothing. */
  intent: Intent | undefined;
  primary?: boolean;
  /** Why it does nothing, where that is not plain. */
  why?: string;
}

/** Never `disabled`, which would drop the focus. */
export function ActionButton({ label, of, intent, primary, why }: ButtonProps): VNode {
  const { busy, begin } = useContext(Acting);
  const isOn = intent !== undefined && !busy.includes(intent.job);
  return (
    <button
      class={primary ? "primary" : undefined}
      aria-label={`${label}: ${of}`}
      aria-disabled={!isOn}
      title={why}
      onClick={() => isOn && begin(intent)}
    >
      {label}
    </button>
  );
}
