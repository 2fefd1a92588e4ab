import { expect, it } from "vitest";
import { InformerCache } from "../../../src/controller/informer-cache.js";

const version = (resourceVersion) => ({ metadata: { uid: "uid", resourceVersion } });

it("the answer to a write updates an object, but does not bring it back once it is deleted", () => {
  const cache = new InformerCache({ groupOf: () => "all" });
  cache.changed(version("1"));
  cache.answered(version("2"));
  expect(cache.group("all")).toEqual([version("2")]);
  cache.deleted(version("4"));
  cache.answered(version("3"));
  expect(cache.group("all")).toEqual([]);
});
