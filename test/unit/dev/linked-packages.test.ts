import { realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { linkedPackages } from "../../../src/dev/linked-packages.js";
import { appFolder } from "../manifests/app-folder.js";

const needing = (...names) => JSON.stringify({ dependencies: Object.fromEntries(names.map((name) => [name, "*"])) });

it("finds the workspace packages that an app depends on, through each other too, and no installed or absent one", async () => {
  const root = realpathSync(
    appFolder({
      "apps/api/package.json": needing("billing", "installed", "absent"),
      "packages/billing/package.json": needing("money"),
      "packages/money/package.json": needing("billing"),
      "node_modules/installed/package.json": needing(),
    }).dir,
  );
  const packages = ["billing", "money"].map((name) => {
    symlinkSync(join(root, "packages", name), join(root, "node_modules", name));
    return join(root, "packages", name);
  });
  expect(await linkedPackages(join(root, "apps/api"))).toEqual(packages);
});
