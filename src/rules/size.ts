// Keeps status within a size limit by dropping what matters least. A status that etcd refused would stop its job for
// good.
import { toGoJson } from "../lib/exact-json.js";
import { openRequests, type Run, type ScheduledJobStatus, type TakenRequest } from "../api/scheduled-job.js";
import { summariseOutbox } from "./outbox.js";
import { countOldest, dropOldestDetails, withoutDetails } from "./owed.js";

const MAX_BYTES = 512 * 1024;
/** What is owed gets half, so that it can push out neither the history nor the request that would run it. */
const MAX_OWED_BYTES = MAX_BYTES / 2;
/** Left free when a request is taken: for an open run with its spec, and for failures that are yet to come. */
const HEADROOM_BYTES = 192 * 1024;

const bytesOf = (value: object): number => Buffer.byteLength(toGoJson(value));

/** The size of each run is cached: the history is most of a status, and its runs are shared between versions. */
const knownBytes = new WeakMap<Run, number>();

function sizeOf({ history = [], ...rest }: ScheduledJobStatus): number {
  for (const run of history) if (!knownBytes.has(run)) knownBytes.set(run, bytesOf(run));
  return history.reduce((sum, run) => sum + knownBytes.get(run)! + 1, bytesOf({ ...rest, history: [] }));
}

export function hasRoomFor(status: ScheduledJobStatus, request: Partial<TakenRequest>): boolean {
  const { cursor, backlog, feed, inbox, dismissed, backfilled } = status;
  const owed = [...(status.unrepaired ?? []), ...(status.owed ?? [])].map(withoutDetails);
  return (
    bytesOf([cursor, backlog, feed, inbox, owed, dismissed, backfilled, openRequests(status), request]) <=
    MAX_BYTES - HEADROOM_BYTES
  );
}

type Step = (status: ScheduledJobStatus, now: number) => Partial<ScheduledJobStatus> | undefined;

const withoutAttempts = (run: Run): Run => ({ ...run, earlierAttempts: undefined });

const OWED_STEPS: Step[] = [dropOldestDetails, countOldest];

/**
 * The ways to shrink a status, least harmful first. Each is repeated until the status fits or it has nothing left to
 * drop.
 */
const STEPS: Step[] = [
  ({ history }) =>
    history?.some((run) => run.earlierAttempts) ? { history: history.map(withoutAttempts) } : undefined,
  ({ outbox, lastRun }) =>
    lastRun?.earlierAttempts || outbox?.some(({ run }) => run.earlierAttempts)
      ? {
          lastRun: lastRun && withoutAttempts(lastRun),
          outbox: outbox?.map((each) => ({ ...each, run: withoutAttempts(each.run) })),
        }
      : undefined,
  ({ specs = [] }) => (specs.length > 1 ? { specs: specs.slice(1) } : undefined),
  ({ history }) => (history?.length ? { history: history.length > 1 ? history.slice(0, -1) : undefined } : undefined),
  summariseOutbox,
  // The newest answer stays, for whoever is waiting for it.
  ({ requests = [] }) => {
    const oldest = requests.slice(0, -1).findIndex(({ finishedAt }) => finishedAt);
    return oldest < 0 ? undefined : { requests: requests.toSpliced(oldest, 1) };
  },
  ...OWED_STEPS,
];

/** The status, shrunk if need be to fit the limits as the API server encodes it. */
export function fitted(whole: ScheduledJobStatus, now: number): ScheduledJobStatus {
  const hasOwed = whole.unrepaired !== undefined || whole.owed !== undefined;
  const isOwedTooLarge = ({ unrepaired, owed }: ScheduledJobStatus): boolean =>
    bytesOf([unrepaired, owed]) > MAX_OWED_BYTES;
  const status = hasOwed ? shrunk(whole, OWED_STEPS, isOwedTooLarge, now) : whole;
  return shrunk(status, STEPS, (each) => sizeOf(each) > MAX_BYTES, now);
}

function shrunk(
  whole: ScheduledJobStatus,
  steps: Step[],
  isTooLarge: (status: ScheduledJobStatus) => boolean,
  now: number,
): ScheduledJobStatus {
  let status = whole;
  for (const step of isTooLarge(whole) ? steps : []) {
    while (isTooLarge(status)) {
      const change = step(status, now);
      if (!change) break;
      status = { ...status, ...change };
    }
  }
  return status;
}
