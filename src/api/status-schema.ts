import { flag, instant, integer, list, object, text, type Schema } from "./json-schema.js";

const trigger = text("What asked for the run.", {
  title: "Trigger",
  enum: ["Schedule", "Manual", "Replay", "Backfill"],
});

const args: Schema = {
  description: "The request's own args, which are merged over spec.args.",
  type: "object",
  additionalProperties: true,
  "x-kubernetes-preserve-unknown-fields": true,
};
const requester = {
  requestedBy: text("The Kubernetes user who asked, as their client stated it."),
  onBehalfOf: text("The person for whom that user says it asked, as the team's dashboard does."),
};

const timing = {
  cron: text("The cron expression being followed."),
  timezone: text("The zone being followed."),
  intervalSeconds: integer("The interval being followed."),
  at: instant("The one occurrence of a job that runs once."),
  startAt: instant("The start of the schedule being followed."),
};
const except = list("The excluded dates being followed.", text("A date or a range."));

const alone = flag("Set where the request asked that no follower run after it.");
const day = {
  date: text("In a chain: the day that the run is for."),
  timezone: text("In a chain: the zone of that day."),
};

const resumedFrom = text("The checkpoint that the attempt began with, as JSON.");

const earlierAttempt = object(
  "An attempt that failed or was cut short.",
  {
    attempt: integer("Its number. An attempt that was repeated for free has the same number as its repeat."),
    startedAt: instant("When it began, if that is known."),
    finishedAt: instant("When it ended, if anybody saw that."),
    reason: text("The kind of error, in one word."),
    error: text("What went wrong."),
    resumedFrom,
  },
  { title: "EarlierAttempt", required: ["attempt"] },
);

const run = object(
  "One run with all its attempts, or one range of occurrences that never started.",
  {
    id: text("Names the run, for replay and logs."),
    trigger,
    scheduledAt: instant("The occurrence; for a range, its first."),
    catchUp: flag("Whether the run made up for lost time."),
    status: text("Where the run stands.", {
      title: "RunStatus",
      enum: "Claimed Queued Running Retrying Deferred Succeeded Failed Cancelled Skipped Missed".split(" "),
    }),
    attempts: integer("Attempts made so far. Deferring does not use one up."),
    interruptions: integer(
      "How many attempts a deploy, a drain or another job cut short, and that went again for free.",
    ),
    repeatAttempt: integer(
      "The number of the attempt that was cut short, while it waits to go again under that number.",
    ),
    error: text("What went wrong, in one line of at most 500 bytes."),
    stack: text("The top of that error's stack, in at most 1 KiB. In the history, only the newest failure keeps it."),
    reason: text("The kind of error, or why nothing started, in one word."),
    nextAttemptAt: instant("When a Retrying or Deferred run goes again."),
    startedAt: instant("When the first attempt was claimed, unless a crash lost that."),
    finishedAt: instant("When the run ended, or when the range was last added to."),
    durationMs: integer("How long the latest attempt took."),
    retryOf: text("The id of the run that this one replays."),
    follows: text("The id of the upstream job's run that this one follows."),
    alone,
    ...day,
    repairedBy: text("The id of a later replay or backfill of this occurrence that succeeded."),
    dismissedBy: text("Who dismissed this failure."),
    earlierAttempts: list("The last 10 attempts that failed or were cut short, oldest first.", earlierAttempt),
    resumedFrom,
    image: text("The image of the latest attempt, where that is known. The history drops it from successes."),
    args,
    ...requester,
    progress: object(
      "The progress that the handler last reported, while the run is open.",
      {
        text: text("In words."),
        done: integer("How much is done."),
        total: integer("Out of how much."),
      },
      { title: "Progress", required: ["text"] },
    ),
    summary: text("Once the run has ended: the last text of its progress, or why it was declined."),
    checkpoint: text("JSON from which the next attempt resumes. A run that failed keeps it, for replay --resume."),
    generation: integer("With onRun or the archive: the generation of the spec that the latest attempt was given."),
    batchJob: text("The name of the latest attempt's Job, in Job mode."),
    runner: text("The scheduler that claimed the latest attempt: its Pod, else host and pid."),
    count: integer("The occurrences in a range, or the runs in a summary."),
    through: instant("The last occurrence of a range or a summary."),
    foldedSince: instant(
      "Set on a summary, into which a full outbox has merged several runs: when the first of them ended.",
    ),
  },
  { title: "Run", required: ["id", "trigger", "scheduledAt", "status"] },
);

const condition = object(
  "One aspect of the job's health.",
  {
    type: text("Ready, Stalled, Completed or LastRunSucceeded."),
    status: text("Whether the condition holds.", { enum: ["True", "False"] }),
    reason: text("Why, in one word."),
    message: text("Why, and what to do about it."),
    lastTransitionTime: instant("When status last changed."),
  },
  { title: "Condition", required: ["type", "status", "reason", "message", "lastTransitionTime"] },
);

const cursor = object(
  "How far the schedule has been accounted for. A new leader goes on from here.",
  {
    uid: text("The resource that this status was written for, so that a restored copy starts afresh."),
    through: instant("Every occurrence up to this time has run or is recorded."),
    lastOccurrence: instant("The latest such occurrence, else the creation time. Intervals count from it."),
    ...timing,
    endAt: instant("The end of the schedule being followed."),
    except,
    closed: list(
      "Past periods that were excluded until an edit. Their occurrences stay excluded.",
      object(
        "One such period.",
        { from: instant("Its start."), to: instant("Its end.") },
        { required: ["from", "to"] },
      ),
    ),
    paused: text("Why occurrences are not being started.", { enum: ["Suspended", "InvalidSchedule"] }),
  },
  { title: "Cursor", required: ["uid", "through", "lastOccurrence"] },
);

const owed = object(
  "Consecutive occurrences of one schedule.",
  {
    next: instant("The first that has not started."),
    last: instant("The last."),
    ...timing,
  },
  { title: "Owed", required: ["next", "last"] },
);

const schedulerProcess = object(
  "The process that runs an in-process attempt: what a leader needs to tell whether it is still there.",
  {
    id: text("Unique to one start of one scheduler."),
    name: text("Its Pod, else host and pid."),
    host: text("Identifies the host and process namespace in which pid is valid."),
    pid: integer("Its process id."),
    startedAt: instant("When the process started."),
    podUid: text("The UID of its Pod, if it runs in one in this namespace."),
    container: text("Its container in that Pod."),
    image: text("That container's image."),
  },
  { title: "SchedulerProcess", required: ["id", "name", "host", "pid", "startedAt"] },
);

const place = { page: text("The burst's page in the journal."), slot: integer("The run's place on that page.") };

const reservation = object(
  "Set while the next occurrence is reserved for a burst. The journal says whether it has started.",
  {
    scheduledAt: instant("The occurrence."),
    catchUp: flag("Whether daylight saving has moved it."),
    timeoutSeconds: integer("The limit of its attempt."),
    until: instant("When the reserved attempt is certain to be over, if it started."),
    claims: integer("The value of status.claims when it was made. A later claim makes the reservation void."),
    generation: integer("The generation of the spec that it was made for."),
    ...place,
    process: schedulerProcess,
    probe: integer("Numbers a write that the leader makes to check that its watch is up to date."),
  },
  {
    title: "Reservation",
    required: ["scheduledAt", "timeoutSeconds", "until", "claims", "generation", "page", "slot", "process"],
  },
);

const olderReservation = object(
  "How version 0.2.0 stores a reservation.",
  {
    ...place,
    process: schedulerProcess,
    cursor,
    previousRunId: text("The lastRun to go back to, with that cursor, if the reservation is dropped."),
    probe: flag("Set after the due time, by a write that the leader waits to see on its watch."),
  },
  { title: "OlderReservation", required: ["page", "slot", "process", "cursor"] },
);

const attempt = object(
  "The attempt of lastRun that is under way. No other starts while this is set.",
  {
    claim: integer("Its claim number."),
    startedAt: instant("When it was claimed; in Job mode, when it last moved on to Queued or Running."),
    timeoutSeconds: integer("Its limit, fixed when it was claimed."),
    process: schedulerProcess,
    journal: object(
      "For a run of a burst: its slot in the journal, which may have its outcome before status does.",
      place,
      {
        title: "JournalPlace",
        required: ["page", "slot"],
      },
    ),
    reservation: olderReservation,
    template: text("Under job.follow: the hash of the jobTemplate at its claim."),
    batchJobUid: text("The UID of its Job, once recorded. A recorded Job is never created again."),
    stopping: text("Why it has been told to stop.", { enum: ["Cancelled", "TimedOut", "PodNotStarted"] }),
    stoppingSince: instant("When it was told to stop."),
    hungAt: instant("Set once its handler is 30 s past the timeout: when its process last saw it still going."),
    replaced: flag("Whether it is Cancelled for a later occurrence, under overlap: Replace."),
  },
  { title: "Attempt", required: ["claim", "startedAt", "timeoutSeconds"] },
);

const request = object(
  "A request that the leader has taken.",
  {
    id: text("A hash of the annotation's value."),
    action: text("What was asked.", { enum: ["Trigger", "Replay", "Backfill", "Cancel", "Retry", "Dismiss"] }),
    status: text("Where the request stands.", { enum: ["Waiting", "Running", "Done", "Cancelled", "Refused"] }),
    message: text("Why it was refused, or what a cancel did."),
    takenAt: instant("When the leader took it."),
    finishedAt: instant("When it ended."),
    next: instant("The scheduledAt of its next run: a backfill's position."),
    retryOf: text("The run to replay."),
    through: instant("Set to replay each failure that stands, from next up to this time."),
    resume: flag("Whether each of those replays starts from its checkpoint."),
    checkpoint: text("The checkpoint that a single replay starts from."),
    force: flag("Whether a cancel frees the job without waiting for the run to stop."),
    alone,
    ...timing,
    anchor: instant(
      "For a follower's backfill: the creation of the chain's first job, from which its interval counts.",
    ),
    except,
    args,
    ...requester,
    runId: text("Its latest run; for a cancel, the run that it stopped."),
    total: integer("How many runs it makes."),
    succeeded: integer("How many of them have succeeded."),
    failed: integer("How many of them have ended otherwise."),
  },
  { title: "TakenRequest", required: ["id", "action", "status", "takenAt"] },
);

const unrepaired = object(
  "One failed occurrence, or a range of consecutive ones of one schedule.",
  {
    runId: text("The run that failed; for a range, its first."),
    scheduledAt: instant("Its occurrence."),
    through: instant("The last occurrence of a range."),
    count: integer("The occurrences in a range."),
    error: text("The latest error."),
    checkpoint: text("Where replay --resume starts."),
    args,
    untilNextSuccess: flag(
      "Set if a later scheduled success clears this failure. Otherwise, under catchUp: All, its own occurrence must succeed.",
    ),
    ...timing,
  },
  { title: "Unrepaired", required: ["runId", "scheduledAt"] },
);

const handedOutcome = object(
  "How a run ended, or a range of occurrences that never started, for the jobs that follow.",
  {
    number: integer("Its place in the feed."),
    runId: text("The run."),
    trigger,
    scheduledAt: instant("Its occurrence; for a range, its first."),
    through: instant("The last occurrence of a range."),
    count: integer("The occurrences in a range."),
    ...day,
    catchUp: flag("Whether the run made up for lost time."),
    ...requester,
    endedAt: instant("When it ended."),
    cause: text("Unless it succeeded: the job where the trouble began, and what went wrong."),
  },
  { title: "HandedOutcome", required: ["number", "runId", "trigger", "scheduledAt", "date", "timezone", "endedAt"] },
);

const followed = object(
  "Under job.follow: the CronJob's settings as last seen. They apply to the fields that the spec leaves out.",
  {
    uid: text("The CronJob's UID."),
    generation: integer("Its generation."),
    template: text("A hash of its jobTemplate."),
    cron: text("Its schedule."),
    interval: integer("Its @every, in seconds."),
    manual: flag("Set if its schedule never fires."),
    timezone: text("Its zone, if it names one."),
    overlap: text("Set for the concurrency policy Replace.", { enum: ["Replace"] }),
    startingDeadline: integer("Its startingDeadlineSeconds."),
    timeout: integer("Its Job's activeDeadlineSeconds."),
    maxAttempts: integer("One more than its Job's backoffLimit."),
    ttlSecondsAfterFinished: integer("Its Job's ttlSecondsAfterFinished."),
    keptJobs: object(
      "Its history limits.",
      { succeeded: integer("Jobs that succeeded."), failed: integer("Jobs that did not succeed.") },
      { required: ["succeeded", "failed"] },
    ),
  },
  { title: "Followed", required: ["template", "maxAttempts", "keptJobs"] },
);

const notice = object(
  "If the scheduler sends notices: the present incident, until its recovery has been sent to every destination.",
  {
    problem: text("The problem that began the incident.", { enum: ["failing", "not_ready", "overdue", "missed"] }),
    since: instant("When the incident began."),
    error: text("What was wrong."),
    runId: text("The run, if there was one."),
    told: list("The destinations that have been sent the problem, and not yet the recovery.", text("A name.")),
    recoveredAt: instant("Set once the job has been well for 5 minutes."),
    untold: list("After the recovery: the destinations that have yet to be sent the problem.", text("A name.")),
  },
  { title: "Notice", required: ["problem", "since", "told"] },
);

export const statusSchema: Schema = object(
  "What has happened and what comes next. Written by the scheduler.",
  {
    observedGeneration: integer("The generation that the scheduler last checked; -1 until one has seen the job.", {
      default: -1,
    }),
    conditions: list("Ready (valid and scheduled), Stalled, Completed and LastRunSucceeded.", condition, {
      "x-kubernetes-list-type": "map",
      "x-kubernetes-list-map-keys": ["type"],
    }),
    schedule: text('The schedule, for display: the cron expression, or such as "every 15m".'),
    timezone: text("The job's zone, unless it is a plain interval."),
    nextRunAt: instant("When the next occurrence is due, jitter included. Absent while suspended."),
    error: text("For display: why the job is not ready or what it waits for, else the error of lastRun, else a miss."),
    notRun: text("For display, until there is a lastRun: whether the latest occurrence was Missed or Skipped."),
    lastSuccess: object(
      "The successful run with the latest scheduledAt.",
      {
        scheduledAt: instant("Its occurrence."),
        finishedAt: instant("When it ended."),
        checkpoint: text("Its last checkpoint, as JSON."),
      },
      { title: "LastSuccess", required: ["scheduledAt", "finishedAt"] },
    ),
    lastRun: run,
    history: list("Earlier runs, newest first, each with the fields of lastRun.", run),
    unrepaired: list(
      "Failures that keep the job Failing until they are replayed or dismissed, oldest first.",
      unrepaired,
    ),
    olderUnrepaired: integer("How many older failures the unrepaired list had no room for. Only dismiss clears them."),
    cursor,
    backlog: list(
      "Under catchUp: All, what was still owed at an edit of the schedule or a suspension, oldest first.",
      owed,
    ),
    followed,
    feed: object(
      "This job's outcomes, for the jobs that follow it. Set once it has had a follower.",
      {
        version: text(
          "The job's resourceVersion when the feed was opened. A later job of this name has a greater one.",
        ),
        count: integer("How many outcomes it has had."),
        outcomes: list("The outcomes that some follower may not have taken yet, oldest first.", handedOutcome),
      },
      { title: "Feed", required: ["version", "count"] },
    ),
    upstream: object(
      "How far this job has followed the one in spec.after.",
      {
        name: text("That job."),
        feed: text("The version of its feed."),
        taken: integer("The number of the last outcome that was taken from it."),
      },
      { title: "UpstreamPosition", required: ["name", "taken"] },
    ),
    inbox: list("Upstream successes whose runs have yet to start, oldest first.", handedOutcome),
    waitingSince: instant("Since when a run that is due has waited for its concurrency group."),
    claims: integer("How many attempts have been claimed. Each claim takes the next number."),
    attempt,
    reservation,
    busy: object(
      "A period in which a scheduled run was going. The occurrences that fell due in it have yet to be recorded Skipped.",
      { from: instant("Its start."), until: instant("Its end.") },
      { required: ["from", "until"] },
    ),
    crashes: object(
      "Set while this job's attempts keep dying with the scheduler's process.",
      {
        count: integer("How many attempts in a row have died."),
        holdUntil: instant("No scheduled attempt starts before this."),
        hung: flag("Set if the process last ended because this job's handler ignored its timeout."),
      },
      { required: ["count", "holdUntil"] },
    ),
    throttle: object(
      "Set after the scheduler crashed under many runs of this job's handler. It applies to every job with that handler.",
      { limit: integer("How many runs of the handler may go at once."), until: instant("When the throttle ends.") },
      { required: ["limit", "until"] },
    ),
    outbox: list(
      "Runs that have ended, oldest first, until they are delivered to onRun and the archive.",
      object(
        "One such run.",
        { run, unheardBy: list("The listeners to which the run has yet to be delivered.", text("A listener's name.")) },
        { title: "OutboxEntry", required: ["run", "unheardBy"] },
      ),
    ),
    specs: list(
      "For onRun and the archive: the handler and args of the open run and of the runs in the outbox, as they were before any edit.",
      object(
        "One generation of the spec.",
        {
          generation: integer("Its number."),
          handler: text("Its handler, or its command's template."),
          args: { ...args, description: "Its args." },
        },
        { title: "GivenSpec", required: ["generation", "handler"] },
      ),
    ),
    dropped: object(
      "Set once the outbox has overflowed.",
      {
        count: integer("How many runs were merged into summaries. Listeners get only a count of those."),
        lastAt: instant("When runs were last merged."),
      },
      { required: ["count", "lastAt"] },
    ),
    notice,
    lastRequest: text("The id of the last request annotation that the leader has dealt with."),
    requests: list("Requests that are waiting, under way or just ended, oldest first.", request),
  },
  // It has one writer, so the API server is spared tracking who owns each field on every write.
  { title: "ScheduledJobStatus", default: {}, "x-kubernetes-map-type": "atomic" },
);
