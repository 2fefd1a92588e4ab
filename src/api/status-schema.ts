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
const anchor = instant("The time from which an interval with a zone counts.");
const except = list("The excluded dates being followed.", text("A date or a range."));

const alone = flag("Set where the request asked that no follower run after it.");
const day = {
  date: text("The day that the run is for. Set in a chain, and where an edit of the schedule would change it."),
  timezone: text("The zone of that day."),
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
    atFault: text("On a skip for the reason Upstream: the job above that should have done the day, and did not."),
    alone,
    ...day,
    repairedBy: text("The id of the later run that made up for this one; for a range, of the run that completed it."),
    dismissedBy: text("Who dismissed what this run left owed; for a range, any part of it."),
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
    summary: text(
      "Once the run has ended: the last text of its progress, or why it was declined. For a suspension: its reason.",
    ),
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
    suspendedBecause: text("The reason given for the suspension, for the range that it leaves in the history."),
    owing: flag("Set while the job is paused under catchUp: All. Each occurrence after through is then owed."),
  },
  { title: "Cursor", required: ["uid", "through", "lastOccurrence"] },
);

const backlogEntry = object(
  "Consecutive occurrences of one schedule.",
  {
    next: instant("The first that has not started."),
    last: instant("The last."),
    ...timing,
  },
  { title: "BacklogEntry", required: ["next", "last"] },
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
    message: text("Why it was refused, what it leaves out, or what a cancel did."),
    takenAt: instant("When the leader took it."),
    finishedAt: instant("When it ended."),
    next: instant("The scheduledAt of its next run: a backfill's position."),
    retryOf: text("The run to replay."),
    through: instant("Set to replay each occurrence of the scope that is owed, from next up to this time."),
    scope: text(
      "For a catch-up: all that is owed, what fell in a suspension, or what the jobs in needs have since done. Without it, failures.",
      { enum: ["Owed", "Suspension", "Unblocked"] },
    ),
    ignoresAbove: flag("Set by --force: it also runs the days that a job above this one lacks."),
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
    leftOut: integer("How many occurrences it did not run, because a job above this one lacks their day."),
  },
  { title: "TakenRequest", required: ["id", "action", "status", "takenAt"] },
);

const owed = object(
  "One occurrence that is owed, or a range of consecutive ones of one schedule.",
  {
    runId: text("The occurrence's run, or the id that it would have had; for a range, its first."),
    scheduledAt: instant("The occurrence; for a range, its first."),
    through: instant("The last occurrence of a range."),
    count: integer("The occurrences in a range."),
    reason: text("Why it was not done.", {
      title: "OwedReason",
      enum: ["Failed", "Cancelled", "Missed", "Suspended", "Blocked"],
    }),
    awaits: text("The job in after or needs that lacks this day, while one does."),
    atFault: text("That job, or the one above it where the trouble began."),
    date: text("The day that the occurrence is for, in timezone or else in UTC; for a range, its first."),
    error: text("The error of the occurrence; for a range, of its last."),
    checkpoint: text("Where replay --resume starts."),
    args,
    untilNextSuccess: flag("Set if the success of a later occurrence clears this failure too."),
    ...timing,
    anchor,
  },
  { title: "Owed", required: ["runId", "scheduledAt"] },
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
    atFault: text("That job's name, if the day should have been done. It is absent for an excluded or a declined one."),
    isRepeat: flag("Set if the job skipped the occurrence because it had had that day before."),
    timing: object("For a range with atFault: the schedule that made its occurrences.", { ...timing, anchor }),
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

const cronJob = object(
  "For a job that runs a CronJob: what keeps the job from doing so. Absent if nothing does.",
  {
    suspended: flag("Set while the CronJob's own suspend stops the job."),
    runsItself: flag("Set while Kubernetes' controller starts the CronJob's occurrences, and this job starts none."),
    resumedAfter: text(
      "Set once a CronJob that was handed over by suspension has been resumed, until adopt is run again: the job's scheduledjobs.dev/adoption annotation at that time.",
    ),
  },
  { title: "CronJobStatus" },
);

const PROBLEMS = ["failing", "not_ready", "overdue", "missed", "behind", "blocked"];

const notice = object(
  "If the scheduler sends notices: the present incident, until its recovery has been sent to every destination.",
  {
    since: instant("When the incident began."),
    standing: list(
      "The problems that the job had when it last had any, the newest first. Any other is a new one.",
      text("A problem.", { enum: PROBLEMS }),
    ),
    missedAt: instant("When occurrences were last missed."),
    heldBack: integer(
      "How many new problems have come since the latest message, while the job had no message in hand.",
    ),
    recallAt: instant("When a problem that still stands is told again. Absent while the job is suspended."),
    hasWorkedAgain: flag(
      "Set once a run has succeeded since the latest failure. The next failure is then a new problem.",
    ),
    mendedBy: text("What has happened since the job last failed, had a new problem, or was overdue or not ready.", {
      enum: ["success", "dismissal"],
    }),
    wellSince: instant("Since when the job has had no problem and no retry, and has owed nothing."),
    recoveredAt: instant("Set once the job has been well for 5 minutes, and has a message to spare."),

    problem: text("The latest message: its problem.", { enum: PROBLEMS }),
    raisedAt: instant("The latest message: its time."),
    error: text("The latest message: what was wrong."),
    runId: text("The latest message: the run, if there was one."),
    next: text("The latest message: the command to run."),
    owed: integer("The latest message: how many runs the job owed."),
    summedUp: integer("The latest message: how many problems had been held back before it."),
    isReminder: flag("The latest message: set if it recalls a problem that stands unchanged."),

    only: list("For a blocked job: the destinations to tell. The others hear of the job at fault.", text("A name.")),
    told: list("The destinations that have been sent a problem, and not yet the recovery.", text("A name.")),
    untold: list(
      "The destinations that are still to get the latest problem: some in told, which have had only an earlier one, and after a recovery those that have had none.",
      text("A name."),
    ),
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
    effectiveMode: text("For display: Job, if the job runs a command, whatever spec.mode says."),
    nextRunAt: instant("When the next occurrence is due, jitter included. Absent while suspended."),
    error: text(
      "For display: why the job is not ready or waits, else the error of the run under way, what it owes, the error of lastRun, or a miss.",
    ),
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
    unrepaired: list("The failures that the job owes, oldest first. They keep it Failing.", owed),
    owed: list("What the job owes besides failures, oldest first. That keeps it Behind or Blocked.", owed),
    dismissed: list(
      "For the jobs below this one: the occurrences that were dismissed and never done, oldest first.",
      owed,
    ),
    backfilled: list("For the jobs below this one: the occurrences from before its creation that it has done.", owed),
    olderUnrepaired: integer("How many older failures the unrepaired list had no room for. Only dismiss clears them."),
    olderOwed: integer("How many older occurrences the owed list had no room for. Only dismiss clears them."),
    owedCount: integer("For display: how many occurrences the job owes in all, failures included."),
    cursor,
    backlog: list(
      "Under catchUp: All, what was due and had not started at an edit of the schedule or a suspension, oldest first. It starts by itself.",
      backlogEntry,
    ),
    followed,
    cronJob,
    feed: object(
      "This job's outcomes, for the jobs that follow it. Set once a job has named it in after or needs.",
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
    chainCursor: object(
      "How far a follower has accounted for the occurrences of its chain.",
      {
        through: instant("Every occurrence up to this time has reached the job, or is recorded."),
        mayHaveGap: flag("Set from a change of the upstream job until the occurrences since then have been checked."),
        date: text("The last date whose occurrences have reached the job."),
        timezone: text("The zone of that day."),
        schedule: text("The chain's schedule on that day. Under another, a gap begins with the next day."),
        former: object(
          "After an edit of after: how far the job had got before, so that it does no day twice.",
          { through: instant("The time."), date: text("The day.") },
          { required: ["through", "date"] },
        ),
      },
      { title: "ChainCursor", required: ["through"] },
    ),
    needsWait: object(
      "For a job with a startingDeadline: its latest wait for the jobs in needs, which does not count toward that.",
      { since: instant("Its start."), until: instant("Its end, once it is over.") },
      { required: ["since"] },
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
    noticeBudgetFullAt: instant("When the job will have all four of its messages in hand again. Absent once it has."),
    lastRequest: text("The id of the last request annotation that the leader has dealt with."),
    requests: list("Requests that are waiting, under way or just ended, oldest first.", request),
  },
  // It has one writer, so the API server is spared tracking who owns each field on every write.
  { title: "ScheduledJobStatus", default: {}, "x-kubernetes-map-type": "atomic" },
);
