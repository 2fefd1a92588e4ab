import { expect, it } from "vitest";
import { dropsZeroDeadline, findContrary, placeOf } from "../../../src/cli/adopt/deploy-tools.js";

const FIELD = "startingDeadlineSeconds";
const around = (action, value) => `{{- ${action} }}\n  ${FIELD}: ${value}\n  {{- end }}`;

it.each([
  [`${FIELD}: 200`, "the chart", false],
  [`${FIELD}: {{ .Values.purge.deadline }}`, "the value purge.deadline", false],
  [`${FIELD}: {{ .Values.deadline | default 200 }}`, "the value deadline", true],
  [`${FIELD}: {{ default 200 $job.deadline }}`, "the chart", true],
  [around("with .Values.deadline", "{{ . }}"), "the value deadline", true],
  [around("if .Values.deadline", "{{ .Values.deadline }}"), "the value deadline", true],
  [`{{ with .Values.deadline }}${FIELD}: {{ . }}{{ end }}`, "the value deadline", true],
  [around('if hasKey .Values "deadline"', "{{ .Values.deadline }}"), "the value deadline", false],
  [around('if not (kindIs "invalid" .Values.deadline)', "{{ .Values.deadline }}"), "the value deadline", false],
  [`# ${FIELD}: {{ .Values.old | default 1 }}\n  ${FIELD}: {{ .Values.deadline }}`, "the value deadline", false],
])("%s has its deadline from %s, and drops a 0: %s", (lines, place, drops) => {
  const template = `{{- if .Values.enabled }}\nspec:\n  ${lines}\n  schedule: {{ .Values.schedule }}\n{{- end }}`;
  const deployer = { name: "the release", spec: {}, annotations: [], template };
  expect([placeOf(deployer, FIELD), dropsZeroDeadline(deployer)]).toEqual([`${place} of the release`, drops]);
});

it("a deadline that is rendered empty would remove the 0 at each deploy, and one that is left out would not", () => {
  const isContrary = (spec) => findContrary([{ name: "", spec, annotations: [] }], FIELD, 0) !== undefined;
  expect([{ [FIELD]: null }, { [FIELD]: 200 }, { [FIELD]: 0 }, {}].map(isContrary)).toEqual([true, true, false, false]);
});
