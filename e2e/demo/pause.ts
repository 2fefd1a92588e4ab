import { setTimeout as sleep } from "node:timers/promises";

const PAUSE_SECONDS = 7;

export const say = (text: string): void => console.log(`\n== ${text}`);

/** Shows that a pause loses nothing. `show` runs a line of the scheduledjobs command, with its output on screen. */
export async function pauseAndCatchUp(show: (line: string) => Promise<void>, signal: AbortSignal): Promise<void> {
  say(`Pausing sync-orders for ${PAUSE_SECONDS} s. It is due every 2 s, and has catchUp: All`);
  await show("suspend sync-orders");
  await sleep(PAUSE_SECONDS * 1000, undefined, { signal });
  await show("resume sync-orders");

  say("It runs again, but it owes what fell in the pause. So it is behind, and not healthy");
  await show("list --unhealthy");

  say("One command runs what it owes, each occurrence once");
  await show("catch-up sync-orders --wait");
  await show("list --unhealthy");
}
