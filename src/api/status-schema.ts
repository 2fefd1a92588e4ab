import { flag, instant, integer, list, object, text, type Schema } from "./json-schema.js";

const trigger = text("What asked for the run.", {
  title: "Trigger",
  enum: ["Schedule", "Manual", "Replay", "Backfill"],
});

const args: Schema = {
  description: "What the request gave to be merged over spec.args.",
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
    attempt: integer("Its number. One that went again for free shares it with the next."),
    startedAt: instant("When it began, if that is known."),
    finishedAt: instant("When it ended, if anybody saw that."),
    reason: text("The kind of error, in one word."),
    error: text("What went wrong."),
    resumedFrom,
  },
  { title: "EarlierAttempt", required: ["attempt"] },
);

const run = object(
  "One run with all its attempts, or one stretch of occurrences that never started.",
  {
    id: text("Names the run, for replay and logs."),
    trigger,
    scheduledAt: instant("The occurrence; for a stretch, its first."),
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
    finishedAt: instant("When the run ended, or when the stretch was last added to."),
    durationMs: integer("How long the latest attempt took."),
    retryOf: text("The id of the run that this one replays."),
    follows: text("The id of the upstream job's run that this one follows."),
    alone,
    ...day,
    repairedBy: text("The id of a later replay or backfill of this occurrence that succeeded."),
    dismissedBy: text("Who let this failure go."),
    earlierAttempts: list("The last 10 attempts that failed or were cut short, oldest first.", earlierAttempt),
    resumedFrom,
    image: text("The image of the latest attempt, where that is known. The history keeps it only for what went wrong."),
    args,
    ...requester,
    progress: object(
      "What the handler last said of itself, while the run is open.",
      {
        text: text("In words."),
        done: integer("How much is done."),
        total: integer("Out of how much."),
      },
      { title: "Progress", required: ["text"] },
    ),
    summary: text("Once the run has ended: the last text of its progress, or why it was declined."),
    checkpoint: text("JSON from which the next attempt resumes. A run that failed keeps it, for replay --resume."),
    generation: integer("With a listener: the generation of the spec that the latest attempt was given."),
    batchJob: text("The name of the latest attempt's Job, in Job mode."),
    runner: text("The scheduler that claimed the latest attempt: its Pod, else host and pid."),
    count: integer("The occurrences in a stretch, or the runs in a fold."),
    through: instant("The last occurrence of a stretch or a fold."),
    foldedSince: instant("Set on runs that a full outbox has folded into one: when the first of them ended."),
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
      "Past times whose exclusion an edit has lifted. Their occurrences stay excluded.",
      object("One such time.", { from: instant("Its start."), to: instant("Its end.") }, { required: ["from", "to"] }),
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
    host: text("The set of processes within which pid has meaning."),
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
    until: instant("By then its attempt is over, if it had one. No other may be claimed sooner while this is set."),
    claims: integer("The number of claims when it was made. After another, it counts for nothing."),
    generation: integer("The generation of the spec that it was made for."),
    ...place,
    process: schedulerProcess,
    probe: integer("The number of a write that the leader waits to see on its watch."),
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
    previousRunId: text("The lastRun to go back to, with that cursor, if it is released."),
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
    journal: object("For a run of a burst: where its outcome may be before status has it.", place, {
      title: "JournalPlace",
      required: ["page", "slot"],
    }),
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
    resume: flag("Whether each of those starts from its checkpoint."),
    checkpoint: text("What the one run to replay starts from."),
    force: flag("Whether a cancel waits for nothing."),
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
  "One failed occurrence, or a stretch of consecutive ones of one schedule.",
  {
    runId: text("The run that failed; for a stretch, its first."),
    scheduledAt: instant("Its occurrence."),
    through: instant("The last occurrence of a stretch."),
    count: integer("The occurrences in a stretch."),
    error: text("The latest error."),
    checkpoint: text("Where replay --resume starts."),
    args,
    untilNextSuccess: flag("Set where catchUp: All does not owe it, so that a later scheduled success clears it."),
    ...timing,
  },
  { title: "Unrepaired", required: ["runId", "scheduledAt"] },
);

const handedOutcome = object(
  "How a run ended, or a stretch of occurrences that never started, for the jobs that follow.",
  {
    number: integer("Its place in the feed."),
    runId: text("The run."),
    trigger,
    scheduledAt: instant("Its occurrence; for a stretch, its first."),
    through: instant("The last occurrence of a stretch."),
    count: integer("The occurrences in a stretch."),
    ...day,
    catchUp: flag("Whether the run made up for lost time."),
    ...requester,
    endedAt: instant("When it ended."),
    cause: text("Unless it succeeded: the job at fault, and what went wrong."),
  },
  { title: "HandedOutcome", required: ["number", "runId", "trigger", "scheduledAt", "date", "timezone", "endedAt"] },
);

const followed = object(
  "Under job.follow: the CronJob's settings as last seen. They apply where the spec is silent.",
  {
    uid: text("The CronJob's."),
    generation: integer("Its generation."),
    template: text("A hash of its jobTemplate."),
    cron: text("Its schedule."),
    interval: integer("Its @every, in seconds."),
    manual: flag("Set if its schedule never fires."),
    timezone: text("Its zone, if it names one."),
    overlap: text("Set for the concurrency policy Replace.", { enum: ["Replace"] }),
    startingDeadline: integer("In seconds."),
    timeout: integer("Its Job's activeDeadlineSeconds."),
    maxAttempts: integer("One more than its Job's backoffLimit."),
    ttlSecondsAfterFinished: integer("Its Job's."),
    keptJobs: object(
      "Its history limits.",
      { succeeded: integer("Jobs that succeeded."), failed: integer("The others.") },
      { required: ["succeeded", "failed"] },
    ),
  },
  { title: "Followed", required: ["template", "maxAttempts", "keptJobs"] },
);

const notice = object(
  "Where the scheduler has notices: the trouble that the team is told of, until all have heard that it is over.",
  {
    problem: text("What it began with.", { enum: ["failing", "not_ready", "overdue", "missed"] }),
    since: instant("When."),
    error: text("What was wrong."),
    runId: text("The run, if there was one."),
    told: list("The destinations that have heard of it, and not of its end.", text("A name.")),
    recoveredAt: instant("Set once the job has been well for 5 minutes."),
    untold: list("The destinations that by then had not heard of it, and still have not.", text("A name.")),
  },
  { title: "Notice", required: ["problem", "since", "told"] },
);

export const statusSchema: Schema = object(
  "What has happened and what comes next. Written by the scheduler.",
  {
    observedGeneration: integer("The generation that the scheduler last judged; -1 until one has seen the job.", {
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
    notRun: text("For display, until there is a lastRun: Missed or Skipped, if the latest occurrence was."),
    lastSuccess: object(
      "The greatest scheduledAt that succeeded.",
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
    olderUnrepaired: integer("How many older ones that list had no room for. Only dismiss clears them."),
    cursor,
    backlog: list(
      "Under catchUp: All, what was still owed at an edit of the schedule or a suspension, oldest first.",
      owed,
    ),
    followed,
    feed: object(
      "Set once another job has followed this one.",
      {
        version: text("The resourceVersion on which it was opened. A later job of this name has a greater one."),
        count: integer("How many outcomes it has had."),
        outcomes: list("Those that a follower may have yet to take, oldest first.", handedOutcome),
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
      "A time in which a scheduled run held the job. Occurrences due in it are yet to be recorded Skipped.",
      { from: instant("Its start."), until: instant("Its end.") },
      { required: ["from", "until"] },
    ),
    crashes: object(
      "Set while this job's attempts keep dying with the scheduler's process.",
      {
        count: integer("How many have, in a row."),
        holdUntil: instant("No scheduled attempt starts before this."),
        hung: flag("Set if the latest was a handler that ignored its timeout."),
      },
      { required: ["count", "holdUntil"] },
    ),
    throttle: object(
      "Set after the scheduler crashed under many runs of this job's handler. It binds every job with that handler.",
      { limit: integer("How many of them may go at once."), until: instant("When that ends.") },
      { required: ["limit", "until"] },
    ),
    outbox: list(
      "Runs that have ended, oldest first, until onRun and the archive have heard of them.",
      object(
        "One such run.",
        { run, unheardBy: list("Who has yet to hear.", text("A listener's name.")) },
        { title: "OutboxEntry", required: ["run", "unheardBy"] },
      ),
    ),
    specs: list(
      "For the listeners: what the open run and those in the outbox were given, whatever has been edited since.",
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
        count: integer("How many runs it has folded, of which the listeners get only the count."),
        lastAt: instant("When it last did."),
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
