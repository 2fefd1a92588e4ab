// An on-call world: weeks of flapping, suspensions, failovers and receivers that are down.
import { catchUpRequest, dismissRequest, seeOwed } from "../../../src/client/owed-requests.js";
import { DAY, HOUR, MINUTE, SECOND } from "../../../src/schedule/duration.js";
import { NOTICE_ACTS } from "../happenings.js";
import type { Summary } from "../simulate.js";
import type { Options } from "../world.js";
import { checkStall } from "./checks.js";
import { Office, SPECS, type JobName } from "./office.js";

type Act = (office: Office, name: JobName) => unknown;

async function ask(office: Office, name: JobName, toRequest): Promise<void> {
  const { entries } = seeOwed(office.world.store.get(name)!, office.now);
  if (entries.length > 0) await office.world.request(toRequest(entries), name);
}

async function mend(office: Office, name: JobName): Promise<void> {
  office.failsOneIn[name] = 0;
  office.world.edit({ handler: `./${name}.js` }, name);
  await ask(office, name, catchUpRequest);
}

/** For half an hour, each leader lives only so long. */
async function churn(office: Office, lifeMs: number): Promise<void> {
  for (const end = office.now + 30 * MINUTE; office.now < end; await office.pass(lifeMs)) await office.replaceLeader();
}

const ACTS: Record<(typeof NOTICE_ACTS)[number], Act> = {
  "job flaps": (office, name) => (office.failsOneIn[name] = office.random.between(2, 4)),
  "job fails": (office, name) => (office.failsOneIn[name] = 1),
  "job works again": (office, name) => (office.failsOneIn[name] = 0),
  "handler is mistyped": (office, name) => office.world.edit({ handler: "./mistyped.js" }, name),
  "job is mended": mend,
  "debts are dismissed": (office, name) => ask(office, name, (entries) => dismissRequest({ entries, unlisted: 0 })),
  async "job is paused"(office, name) {
    if (office.random.chance(0.5)) await mend(office, name).then(() => office.pass(9 * HOUR));
    office.world.edit({ suspend: true }, name);
    await office.pass(office.random.spread(HOUR, DAY));
    if (office.random.chance(0.5)) await mend(office, name);
    await office.pass(office.random.spread(MINUTE, HOUR));
    office.world.edit({ suspend: false }, name);
    if (office.random.chance(0.5)) await ask(office, name, catchUpRequest);
  },
  // Only memory holds a deletion's message, so this leaves time to send it.
  async "job is replaced"(office, name) {
    while (office.receivers.some(({ upSince }) => upSince === Infinity)) await office.pass(10 * MINUTE);
    office.world.store.delete(name);
    await office.pass(5 * MINUTE);
    office.add(name);
  },
  "receiver goes down": (office) => office.takeDown(office.random.pick(office.receivers)),
  "scheduler is down": (office) => office.replaceLeader(office.random.spread(10 * SECOND, 6 * HOUR)),
  async "leaders live for minutes"(office, name) {
    await mend(office, name);
    await churn(office, 3 * MINUTE);
  },
  async "leaders live for seconds"(office) {
    office.failsOneIn.frequent = 1;
    await churn(office, 15 * SECOND);
  },
  async "writes are refused"(office) {
    [office.refusesWrites, office.workingSince] = [true, Infinity];
    // A request makes sure that there is something to write.
    await office.world.request({ action: "Trigger" }, "frequent");
    await office.pass(office.random.between(3, 20) * MINUTE);
    checkStall(office, true);
    [office.refusesWrites, office.workingSince] = [false, office.now];
    await office.pass(3 * MINUTE);
    checkStall(office, false);
  },
};

export async function simulateNotices(seed: number, { trace }: Options): Promise<Summary> {
  const office = new Office(seed, trace);
  const { random } = office;
  const began = office.now;
  const names = Object.keys(SPECS) as JobName[];
  for (const end = began + random.between(14, 18) * DAY; office.now < end && office.violations.length === 0;) {
    await office.pass(random.spread(10 * MINUTE, DAY));
    const [act, name] = [random.pick(NOTICE_ACTS), random.pick(names)];
    office.note(act);
    office.trace("operator", `${act}: ${name}`);
    await ACTS[act](office, name);
  }
  // Long enough for a job whose hand is empty to regain the two messages that a recovery needs.
  for (const name of names) await mend(office, name);
  if (office.violations.length === 0) await office.pass(15 * HOUR);

  const failures = office.violations.length > 0 ? [{ seed, violations: office.violations }] : [];
  return { seeds: 1, simulatedMs: office.now - began, counts: office.counts, failures };
}
