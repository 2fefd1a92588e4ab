import { expect, it } from "vitest";
import { Mirror } from "../../../src/adapters/kube/mirror.js";

const version = (resourceVersion) => ({ metadata: { uid: "uid", resourceVersion } });

it("the answer to a write updates an object, but does not bring it back once it is deleted", () => {
  const mirror = new Mirror(() => "all", { changed() {} });
  mirror.changed(version("1"));
  mirror.written(version("2"));
  expect(mirror.group("all")).toEqual([version("2")]);
  mirror.deleted(version("4"));
  mirror.written(version("3"));
  expect(mirror.group("all")).toEqual([]);
});
