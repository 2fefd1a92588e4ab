// The only file that loads @kubernetes/client-node. The build replaces it with a CommonJS bundle of the library's
// KubeConfig, so an app need not install the library. scripts/build.mjs lists what that bundle leaves out.

// @ts-expect-error: the library is an ES module, which the build turns into CommonJS.
export { bufferFromFileOrString, KubeConfig } from "@kubernetes/client-node/dist/config.js";
// @ts-expect-error: as above.
export { newClusters, newUsers, type Cluster, type User } from "@kubernetes/client-node/dist/config_types.js";
