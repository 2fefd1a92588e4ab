// The question that a button asks first, with what it is going to do.
import type { VNode } from "preact";
import { useLayoutEffect, useReducer, useRef, useState } from "preact/hooks";
import type { JobDetail, Plan, Step } from "../views.js";
import { call, urlOf, type Query } from "./api.js";
import { counted } from "./format.js";
import type { Choice, Intent } from "./intent.js";
import { jsonOf, ProgressBar, WithCode } from "./parts.js";

/** A second click or tap within this time was meant for what was there before. */
export const SETTLE_MS = 800;
const REMARKS_SHOWN = 3;

const CHOICES: Record<Choice, string> = {
  args: "Optional: JSON arguments for this run",
  reason: "Optional: why, for your colleagues",
  resume: "Go on from the last checkpoint, where there is one.",
  catchUp: "Also run what fell in the suspension.",
  alone: "Do not run the jobs that follow this one.",
  force: "Force: free the job at once. If the handler is still going, the next run can overlap it.",
};

/** Reads once, so that nothing changes under the eyes of whoever is about to confirm it. */
function useOnce<T>(url: string | undefined, failed: (message: string) => void): T | undefined {
  const [value, setValue] = useState<T>();
  useLayoutEffect(() => {
    if (url) call<T>(url).then(setValue, ({ message }: Error) => failed(message));
  }, [url]);
  return value;
}

interface QuestionProps {
  intent: Intent;
  /** `taken` is called with each step that has succeeded. */
  perform(this: void, choices: Query, steps: Step[] | undefined, taken: (step: Step) => void): Promise<void>;
  closed(this: void): void;
  /** For a refusal that comes after the question was closed. */
  failed(this: void, message: string): void;
}

export function Question({ intent, perform, closed, failed }: QuestionProps): VNode {
  const { action, job, question, planUrl } = intent;
  const dialog = useRef<HTMLDialogElement>(null);
  const [state, setState] = useState<"settling" | "open" | "sent">("settling");
  const [error, setError] = useState<string>();
  const [wasEarly, setEarly] = useState(false);
  // After a failure, only the steps that are left may be sent again.
  const [taken, take] = useReducer((all: Set<Step>, step: Step) => new Set(all).add(step), new Set<Step>());
  const plan = useOnce<Plan>(planUrl, setError);
  const left = plan?.steps.filter((step) => !taken.has(step));
  const hasWork = !planUrl || !!plan?.steps.length;
  useLayoutEffect(() => {
    dialog.current?.showModal();
    setTimeout(() => setState((now) => (now === "settling" ? "open" : now)), SETTLE_MS);
  }, []);

  /** Only a pointer can land here by accident. A click from the keyboard has no `detail`, and passes. */
  function holdIfEarly(event: MouseEvent): void {
    if (state !== "settling" || event.detail === 0) return;
    event.preventDefault();
    setEarly(true);
  }

  function submit(event: SubmitEvent): void {
    event.preventDefault();
    if (state === "sent" || !hasWork) return;
    setState("sent");
    setError(undefined);
    perform(Object.fromEntries(new FormData(event.target as HTMLFormElement)) as Query, left, take).then(
      () => dialog.current?.close(),
      ({ message }: Error) => {
        if (!dialog.current) return failed(message);
        setError(message);
        setState("open");
      },
    );
  }

  return (
    <dialog ref={dialog} onClose={closed} aria-labelledby="question">
      <form onSubmit={submit}>
        <h2 id="question">{question?.title}</h2>
        <p>{question?.text}</p>
        {planUrl && !plan && !error && <p class="muted">Looking…</p>}
        {plan && <Steps plan={state === "sent" ? plan : { ...plan, steps: left! }} />}
        {hasWork && question?.choices?.map((name) => name && <Field name={name} job={job} />)}
        {state === "sent" && plan && plan.steps.length > 1 && (
          <ProgressBar done={taken.size} total={plan.steps.length} text="keep this page open" />
        )}
        {error && (
          <p class="banner bad" role="alert">
            {error}
          </p>
        )}
        <div class="buttons">
          <button
            type="button"
            autofocus
            onClick={(event) => {
              holdIfEarly(event);
              if (!event.defaultPrevented) dialog.current?.close();
            }}
          >
            {state === "sent" || error ? "Close" : (question?.decline ?? "Not now")}
          </button>
          <button
            class={action === "cancel" ? "danger" : "primary"}
            aria-disabled={state !== "open" || !hasWork}
            onClick={holdIfEarly}
          >
            {question?.confirm}
          </button>
        </div>
        {wasEarly && state !== "sent" && (
          <small role="status">That came so soon that it may have been a double click. Press again.</small>
        )}
      </form>
    </dialog>
  );
}

function Steps({ plan: { steps, remarks } }: { plan: Plan }): VNode {
  const namespaces = new Set(steps.map(({ job }) => job.split("/")[0]));
  return (
    <>
      {steps.length !== 1 && <b>{steps.length > 0 ? counted(steps.length, "job") : "There is nothing to do."}</b>}
      {steps.length > 0 && (
        <ul class="steps" tabindex={steps.length > 1 ? 0 : undefined} aria-label="What it will do">
          {steps.map(({ job, text }) => (
            <li>
              <b>{namespaces.size > 1 ? job : job.split("/")[1]}</b>: {text}
            </li>
          ))}
        </ul>
      )}
      {remarks.length > 0 && (
        <div class="banner warn">
          {remarks.slice(0, REMARKS_SHOWN).map((remark) => (
            <p>
              <WithCode text={remark} />
            </p>
          ))}
          {remarks.length > REMARKS_SHOWN && (
            <p>And {counted(remarks.length - REMARKS_SHOWN, "more remark")} like these.</p>
          )}
        </div>
      )}
    </>
  );
}

function Field({ name, job }: { name: Choice; job: string }): VNode {
  if (name === "args") return <ArgsField job={job} />;
  if (name === "reason") {
    return (
      <label>
        {CHOICES.reason}
        <textarea name={name} rows={2} maxLength={500} />
      </label>
    );
  }
  return (
    <label>
      <input type="checkbox" name={name} /> {CHOICES[name]}
    </label>
  );
}

function ArgsField({ job }: { job: string }): VNode {
  const [typed, setTyped] = useState("");
  const [error, setError] = useState<string>();
  const own = useOnce<JobDetail>(urlOf("job", { job }), setError)?.job?.args ?? {};
  const known = Object.keys(own);
  const unknown = known.length > 0 ? keysIn(typed).filter((key) => !known.includes(key)) : [];
  return (
    <div>
      <label>
        {CHOICES.args}
        <textarea
          name="args"
          rows={2}
          placeholder='{"customer": 42}'
          spellcheck={false}
          onInput={({ currentTarget }) => setTyped(currentTarget.value)}
        />
      </label>
      {known.length > 0 && <small>They are merged into the job's own: {jsonOf(own)}</small>}
      {error && <small>The job's own cannot be read: {error}</small>}
      {unknown.map((key) => (
        <p class="banner warn" role="status">
          The job's own arguments have no “<bdi>{key}</bdi>”. Is it mistyped?
        </p>
      ))}
    </div>
  );
}

/** None while the text is not yet JSON. */
function keysIn(text: string): string[] {
  try {
    return text.trimStart().startsWith("{") ? Object.keys(JSON.parse(text) as object) : [];
  } catch {
    return [];
  }
}
