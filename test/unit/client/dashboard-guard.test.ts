// The team's dashboard learns who asks, and from which site, from the headers of its sign-in proxy.
import { describe, expect, it } from "vitest";
import { assertTeamOrigin, personOf } from "../../../src/dashboard/guard.js";

describe("the proxy's headers", () => {
  const signIn = { userHeader: "X-User", groupsHeader: "X-Groups", userPrefix: "oidc:", groupsPrefix: "oidc:" };
  const person = (user, groups?, more = {}) =>
    personOf({ headersDistinct: { "x-user": user, "x-groups": groups } }, { ...signIn, ...more });

  it("give a person, with the cluster's prefixes, and groups only if that header is named", () => {
    const zoe = Buffer.from("zoë").toString("latin1");
    expect(person([zoe], ["ops, audit", "dev"])).toEqual({
      user: "oidc:zoë",
      groups: ["oidc:ops", "oidc:audit", "oidc:dev"],
    });
    expect(person(["ann"], ["ops"], { groupsHeader: undefined }).groups).toEqual([]);
  });

  it.each([
    [undefined, undefined, "exactly one user"],
    [[" "], undefined, "exactly one user"],
    [["ann", "root"], undefined, "exactly one user"],
    [["system:admin"], undefined, "system:"],
    [["ann"], ["ops,system:masters"], "system:"],
  ])("refuse the user %j with the groups %j", (user, groups, why) => {
    expect(() => person(user, groups)).toThrow(why);
  });

  it.each([
    ["POST", { origin: "https://jobs.example.com" }, true],
    ["GET", { "sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate" }, true],
    ["GET", {}, true],
    ["POST", {}, false],
    ["POST", { origin: "https://blog.example.com" }, false],
    ["POST", { origin: "null" }, false],
    ["GET", { "sec-fetch-site": "same-site", "sec-fetch-mode": "no-cors" }, false],
  ])("%s with %j is answered: %s", (method, headers, isAnswered) => {
    const check = expect(() => assertTeamOrigin({ method, headers }, "https://jobs.example.com/jobs/"));
    (isAnswered ? check.not : check).toThrow();
  });
});
