import { setTimeout as sleep } from "node:timers/promises";
import { tell } from "./witness.js";

/** Works for a while, then succeeds, fails or defers at random, and writes its own ledger. */
async function work(context) {
  const { trigger, args, signal } = context;
  const call = { call: Math.random(), life: args.life, trigger };
  await tell(context, "start", call);
  await sleep(Math.random() * args.longestMs, undefined, { signal }).catch(() => {});
  const luck = Math.random();
  const outcome = signal.aborted || luck < 0.1 ? "failed" : luck < 0.15 ? "deferred" : "succeeded";
  await tell(context, "end", { ...call, outcome });
  if (outcome === "failed") throw new Error("bad luck");
  if (outcome === "deferred") return context.defer(1);
}

export const [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t] = Array(20).fill(work);
export const [A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P, Q, R, S, T] = Array(20).fill(work);
