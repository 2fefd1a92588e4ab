// The failures that keep a job failing, each with its repair.
import type { VNode } from "preact";
import type { JobFacts, JobRow } from "../views.js";
import { ActionButton } from "./actions.js";
import { dismiss, replayFailed } from "./buttons.js";
import { counted } from "./format.js";
import { Time } from "./parts.js";
import { jobLink } from "./route.js";

const SHOWN = 5;

export function Failures({ job, zone }: { job: JobRow & JobFacts; zone: string }): VNode | null {
  const { unrepaired, olderUnrepaired } = job;
  const countOf = (failures: typeof unrepaired): number => failures.reduce((sum, { count = 1 }) => sum + count, 0);
  const total = countOf(unrepaired) + olderUnrepaired;
  if (total === 0) return null;
  const shown = unrepaired.slice(-SHOWN).reverse();
  const unshown = total - countOf(shown);

  return (
    <section class="card failures" aria-label="Unrepaired failures">
      <div class="bar">
        <h2>{counted(total, "unrepaired failure")}</h2>
        <div class="buttons">
          <ActionButton {...dismiss(job)} />
          <ActionButton {...replayFailed(job, countOf(unrepaired.filter((each) => !each.isBeingReplayed)))} />
        </div>
      </div>
      {shown.map(({ runId, scheduledAt, through, count, error, isBeingReplayed }) => (
        <div class="bar" key={runId}>
          <p>
            <a href={jobLink(job.id, runId)}>
              <Time at={scheduledAt} zone={zone} />
            </a>
            {through && (
              <>
                {" "}
                to <Time at={through} zone={zone} />, {count} in a row
              </>
            )}
            {isBeingReplayed && " · being replayed"}
            <small>
              <bdi>{error}</bdi>
            </small>
          </p>
          {total > 1 && !through && <ActionButton {...dismiss(job, runId)} />}
        </div>
      ))}
      {unshown > 0 && (
        <p class="bar muted">
          And {unshown.toLocaleString()} older.
          {olderUnrepaired > 0 && ` The oldest ${olderUnrepaired} are only counted: backfill them, and dismiss all.`}
        </p>
      )}
    </section>
  );
}
