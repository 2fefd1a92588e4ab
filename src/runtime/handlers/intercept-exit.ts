/** Unwinds the caller of process.exit, whose next line must not run. */
export class ExitCalled extends Error {}

/** Makes process.exit report to `called` and throw. Only for a process that is ours. */
export function interceptExit(called: (code: number, thrown: ExitCalled) => void): void {
  process.exit = (code) => {
    const thrown = new ExitCalled(`the app called process.exit(${code ?? ""})`);
    called(Number(code ?? process.exitCode ?? 0), thrown);
    throw thrown;
  };
}
