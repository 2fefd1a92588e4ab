import { parseAllDocuments, visit } from "yaml";
import { offline } from "../e2e/cluster/cluster.js";

const USAGE = "# Replace YOUR_IMAGE:YOUR_TAG with your app's image. Apply crds/ first, then this in any namespace.\n";
const HELM_ONLY = ["namespace", "app.kubernetes.io/managed-by", "helm.sh/chart"];

/** The chart with its default values, for those who do not use Helm. */
export async function plainManifests(): Promise<string> {
  const image = "image.repository=YOUR_IMAGE,image.tag=YOUR_TAG";
  const rendered = await offline("helm", ["template", "scheduledjobs", "charts/scheduledjobs", "--set", image]);
  // Helm versions differ in the blank lines between documents.
  const documents = parseAllDocuments(rendered.replace(/^(# Source: .*)?\n/gm, ""));
  for (const document of documents) {
    visit(document, { Pair: (_, { key }) => (HELM_ONLY.includes(String(key)) ? visit.REMOVE : undefined) });
  }
  return USAGE + documents.map((document) => document.toString({ lineWidth: 0 })).join("");
}
