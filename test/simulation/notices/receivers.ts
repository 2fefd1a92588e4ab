// The receivers of an on-call world, and what each has been told.
import { isClosing, type Message } from "../../../src/notices/message.js";
import type { Clock } from "../../../src/lib/clock.js";
import type { Destination } from "../../../src/notices/outlet.js";

export class Receiver implements Destination {
  /** Each message once, although a crash may repeat one. */
  readonly taken: Message[] = [];
  /** Since when it has taken messages. Infinity while it is down. */
  upSince = -Infinity;

  constructor(
    readonly name: string,
    readonly gathers: boolean,
    private readonly clock: Clock,
    private readonly onTaken: (receiver: Receiver, message: Message) => void,
    readonly refuses: (name: string) => boolean = () => false,
  ) {}

  wants(): boolean {
    return true;
  }

  async send(messages: Message[]): Promise<void> {
    const isDown = this.upSince === Infinity;
    await new Promise<void>((answered) => this.clock.after(isDown ? 15_000 : 200, answered));
    if (isDown) throw new Error("it did not answer");
    if (messages.some(({ name }) => this.refuses(name))) throw Object.assign(new Error("400"), { isRefusal: true });
    for (const message of messages.filter(({ id }) => !this.taken.some((each) => each.id === id))) {
      this.taken.push(message);
      this.onTaken(this, message);
    }
  }

  about(subject: string): Message[] {
    return this.taken.filter((message) => message.subject === subject);
  }

  /** The latest message about the subject, if that has left an incident open. */
  openIncident(subject: string): Message | undefined {
    const latest = this.taken.findLast((message) => message.subject === subject);
    return latest && !isClosing(latest) ? latest : undefined;
  }
}
