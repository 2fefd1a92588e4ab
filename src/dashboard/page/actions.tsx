// The buttons that change something, the question that some ask first, and the answer.
import { createContext, type ComponentChildren, type VNode } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Action, ActionResult } from "../views.js";
import { call, urlOf, type Query } from "./api.js";
import { refreshAll } from "./polling.js";
import { currentRoute, go, jobLink } from "./route.js";

const TOAST_MS = { good: 5000, bad: 20_000 };
/** A second click or tap within this time was meant for what was there before. */
const SETTLE_MS = 800;
/** After this long with no answer, the page says that it is waiting for one. */
const PENDING_MS = 1000;

/** Fixed when the button is pressed, so that it cannot land on a later run. */
export interface Intent {
  action: Action;
  /** The job's id. */
  job: string;
  /** The id of a run, or of a request. */
  target?: string;
  /** What was on screen: that the run was unrepaired, or until when it waited. */
  seen?: string;
  resume?: boolean;
  question?: { title: string; text: string; confirm: string; dismiss?: string; choices?: (Choice | false)[] };
}

type Choice = keyof typeof CHOICES;

/** What a question can ask besides yes or no, by the field's name. */
const CHOICES = {
  args: "Optional: JSON arguments for this run",
  reason: "Optional: why, for your colleagues",
  resume: "Go on from the last checkpoint, where there is one.",
  alone: "Do not run the jobs that follow this one.",
  force: "Force: free the job at once. If the handler is still going, the next run can overlap it.",
};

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

  async function perform(intent: Intent, choices: Query = {}): Promise<void> {
    const { action, job, target, seen, resume } = intent;
    setBusy((all) => [...all, job]);
    const slow = setTimeout(() => setPending((all) => [...all, intent]), PENDING_MS);
    try {
      const fields = { job, target, seen, resume: resume ? "on" : undefined, ...choices };
      const { message, runId } = await call<ActionResult>(urlOf(action), fields);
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
          perform={(choices) => perform(asked, choices)}
          closed={() => setAsked(undefined)}
          failed={(message) => toast(message, "bad")}
        />
      )}
      <div id="toasts" role="status">
        {pending.map(({ action, job }) => (
          <p class="banner active">
            Pending: {action.replace("-", " ")} {job.split("/").at(-1)}. It can still happen, also if you leave this
            page.
          </p>
        ))}
        {toasts.map(({ message, tone }) => (
          <p class={`banner ${tone}`}>{message}</p>
        ))}
      </div>
    </Acting.Provider>
  );
}

interface QuestionProps {
  intent: Intent;
  perform(this: void, choices: Query): Promise<void>;
  closed(this: void): void;
  /** For a refusal that comes after the question was closed. */
  failed(this: void, message: string): void;
}

function Question({ intent: { action, question }, perform, closed, failed }: QuestionProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [state, setState] = useState<"settling" | "open" | "sent">("settling");
  const [error, setError] = useState<string>();
  const [wasEarly, setEarly] = useState(false);
  useLayoutEffect(() => {
    dialog.current?.showModal();
    setTimeout(() => setState((now) => (now === "settling" ? "open" : now)), SETTLE_MS);
  }, []);

  /** A key is never meant for what was there before. Its click has no `detail`. */
  function holdIfEarly(event: MouseEvent): void {
    if (state !== "settling" || event.detail === 0) return;
    event.preventDefault();
    setEarly(true);
  }

  function submit(event: SubmitEvent): void {
    event.preventDefault();
    if (state === "sent") return;
    setState("sent");
    setError(undefined);
    perform(Object.fromEntries(new FormData(event.target as HTMLFormElement)) as Query).then(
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
        {question?.choices?.map((name) => name && <Field name={name} />)}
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
            {state === "sent" || error ? "Close" : (question?.dismiss ?? "Not now")}
          </button>
          <button
            class={action === "cancel" ? "danger" : "primary"}
            aria-disabled={state !== "open"}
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

function Field({ name }: { name: Choice }): VNode {
  if (name === "args" || name === "reason") {
    const shape = name === "args" ? { placeholder: '{"customer": 42}', spellcheck: false } : { maxLength: 500 };
    return (
      <label>
        {CHOICES[name]}
        <textarea name={name} rows={2} {...shape} />
      </label>
    );
  }
  return (
    <label>
      <input type="checkbox" name={name} /> {CHOICES[name]}
    </label>
  );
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
