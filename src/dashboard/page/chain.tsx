// The jobs above and below a job, each with its state on the day that is open.
import type { VNode } from "preact";
import type { Chain as Steps, JobRow } from "../views.js";
import { urlOf } from "./api.js";
import { day } from "./format.js";
import { DAY_STATES, Pill, Trouble } from "./parts.js";
import { usePolled } from "./polling.js";
import { daysLink } from "./route.js";

const POLL_MS = 3000;

/** The day is `from` if one is chosen, and otherwise that of the run. */
export function Chain({ job, from, run }: { job: JobRow; from?: string; run?: string }): VNode {
  const { value: chain, error } = usePolled<Steps>(urlOf("chain", { job: job.id, from, run }), POLL_MS, job.id);
  return (
    <section class="card chain" aria-label="Chain">
      <div class="bar">
        <h2>The chain{chain && ` on ${day(chain.date)}`}</h2>
        {chain?.isCut && <small>Only the nearest steps</small>}
      </div>
      <Trouble error={error} />
      <ol>
        {chain?.stages.map((stage) => (
          <li>
            {stage.map(({ name, above, state }) => (
              <a
                key={name}
                href={daysLink({
                  job: `${job.namespace}/${name}`,
                  from: chain.date,
                  to: chain.date,
                  before: undefined,
                })}
                aria-current={name === job.name || undefined}
              >
                <b>{name}</b> <Pill {...DAY_STATES[state]} />
                {above.length > 0 && <small>after {above.join(" and ")}</small>}
              </a>
            ))}
          </li>
        ))}
      </ol>
    </section>
  );
}
