/** Unwinds the caller of process.exit, whose next line must not run. */
export class ExitCalled extends Error {}

/** Makes process.exit report to `called` and throw. Only for a process that is ours. */
export function interceptExit(called: (code: number | undefined, thrown: ExitCalled) => void): void {
  process.exit = (code) => {
    const thrown = new ExitCalled(`the app called process.exit(${code ?? ""})`);
    called(code === undefined || code === null ? undefined : Number(code), thrown);
    throw thrown;
  };
}
