// What a job owes, each occurrence with its own Run and Dismiss.
import type { VNode } from "preact";
import type { JobFacts, JobRow, OwedOccurrence } from "../views.js";
import { ActionButton } from "./actions.js";
import { catchUp, dismiss, dismissOne, replayFailed, runOwed } from "./buttons.js";
import { counted } from "./format.js";
import { Facts, JobLinks, jsonOf, Pill, Time } from "./parts.js";
import { jobLink, linkTo, type Route } from "./route.js";

type Job = JobRow & JobFacts;

export function Owed({ job, zone, route }: { job: Job; zone: string; route: Route }): VNode | null {
  const { owedCount, owedPage } = job;
  const { occurrences, hasOlder, unlisted, isAllFailures, awaitingReplay } = owedPage;
  if (owedCount === 0) return null;

  return (
    <section class={`card owed ${job.health === "failing" ? "bad" : "warn"}`} aria-label="What is owed">
      <div class="bar">
        <h2>{isAllFailures ? counted(owedCount, "unrepaired failure") : `${counted(owedCount, "run")} owed`}</h2>
        <div class="buttons">
          <ActionButton {...dismiss(job)} />
          <ActionButton {...(isAllFailures ? replayFailed(job, awaitingReplay) : catchUp(job))} />
        </div>
      </div>
      {occurrences.map((occurrence) => (
        <OwedLine key={occurrence.scheduledAt} job={job} occurrence={occurrence} zone={zone} />
      ))}
      {(hasOlder || route.before || unlisted > 0) && (
        <div class="bar muted">
          <p>
            {unlisted > 0 &&
              `The oldest ${unlisted.toLocaleString()} are only counted: catch up on the rest, backfill those, and then dismiss all.`}
          </p>
          <nav class="buttons" aria-label="Pages of what is owed">
            {route.before && <a href={linkTo({ before: undefined })}>Newest</a>}
            {hasOlder && <a href={linkTo({ before: occurrences.at(-1)!.scheduledAt })}>Older</a>}
          </nav>
        </div>
      )}
    </section>
  );
}

interface OccurrenceProps {
  job: Job;
  occurrence: OwedOccurrence;
  zone: string;
}

function OwedLine({ job, occurrence, zone }: OccurrenceProps): VNode {
  const { runId, scheduledAt, whatHappened, error, atFault, isBeingReplayed } = occurrence;
  const time = <Time at={scheduledAt} zone={zone} />;
  return (
    <div class="bar">
      <p>
        {runId ? <a href={jobLink(job.id, runId)}>{time}</a> : time} {whatHappened}
        {isBeingReplayed && " · being replayed"}
        {atFault && (
          <small>
            It waits for <JobLinks namespace={job.namespace} names={[atFault]} />
          </small>
        )}
        {error && (
          <small>
            <bdi>{error}</bdi>
          </small>
        )}
      </p>
      <OwedButtons job={job} occurrence={occurrence} zone={zone} />
    </div>
  );
}

function OwedButtons({ job, occurrence, zone }: OccurrenceProps): VNode {
  return (
    <div class="buttons">
      <ActionButton {...dismissOne(job, occurrence, zone)} />
      <ActionButton {...runOwed(job, occurrence, zone)} />
    </div>
  );
}

/** In place of a run whose record has gone, while its occurrence is still owed. */
export function OwedPanel({ job, occurrence, zone }: OccurrenceProps): VNode {
  const { runId, scheduledAt, date, reason, whatHappened, error, args, atFault } = occurrence;
  return (
    <section class="card run" aria-label="Selected run">
      <div class="bar">
        <Pill label="Owed" tone={reason === "Failed" ? "bad" : "warn"} />
        <h2>{runId}</h2>
        <OwedButtons job={job} occurrence={occurrence} zone={zone} />
      </div>
      <Facts
        of={{
          "Scheduled for": <Time at={scheduledAt} zone={zone} />,
          Date: date,
          "Why it is owed": `It ${whatHappened}`,
          "Job at fault": atFault && <JobLinks namespace={job.namespace} names={[atFault]} />,
          Arguments: jsonOf(args),
        }}
      />
      {error && (
        <p class="banner bad">
          <code>{error}</code>
        </p>
      )}
      <div class="notes">
        <small>The job's history has no record of its own for this occurrence.</small>
      </div>
    </section>
  );
}
