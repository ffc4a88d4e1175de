import type { Container, Pod, PodSpec } from "../model/pod";
import { mountedVolumes } from "../podspec/volumes";
import { checkPod, type PodTemplate } from "./checks/pod";
import { Diagnostics } from "./diagnostics";
import { Field } from "./field";
import { NEWER_FIELD, unsupportedFields } from "./support";

/** The first field of an API server's pod that podwright cannot honour. */
export function firstUnsupported(pod: Pod): string | undefined {
  const spec = withoutClusterFeatures(pod);
  const diagnostics = new OnlyRefusals();
  const root = rootFor(diagnostics);
  for (const { field, refused } of unsupportedFields(root.holding({ spec }).child("spec"), "PodSpec")) {
    if (refused) return `${field.path} is not supported by podwright`;
  }
  checkPod(root.holding<PodTemplate>({ ...pod, spec }));
  const refusal = diagnostics.takeRefusal();
  return refusal && `${refusal.field}: ${refusal.message}`;
}

/** Returns the paths of an API server's pod that the schema lacks, and that do not keep the pod from running. */
export function newerFieldsOf({ spec }: Pod): string[] {
  const found = unsupportedFields(rootFor(new OnlyRefusals()).holding({ spec }).child("spec"), "PodSpec");
  return [...found].flatMap(({ field, refused, message }) => (message === NEWER_FIELD && !refused ? field.path : []));
}

function rootFor(diagnostics: Diagnostics): Field {
  return Field.root({ kind: "list", line: 0, items: [] }, diagnostics);
}

/** Leaves out what only a manifest is refused for. The rest keeps its place, for the message. */
function withoutClusterFeatures(pod: Pod): PodSpec {
  const { initContainers, containers, volumes } = pod.spec;
  const mounted = new Set(mountedVolumes(pod).map(({ name }) => name));
  // Admission judges the amounts. As on the kubelet, the runtime judges the working directory.
  const judgedHere = (container: Container): Container => ({
    ...container,
    workingDir: undefined,
    resources: { claims: container.resources?.claims },
  });
  return {
    ...pod.spec,
    initContainers: initContainers?.map(judgedHere),
    containers: containers.map(judgedHere),
    ephemeralContainers: undefined,
    runtimeClassName: undefined,
    volumes: volumes?.map((volume) => (mounted.has(volume.name) && !volume.ephemeral ? volume : { name: volume.name })),
  };
}

/** The server has validated the pod, and its word on what is valid stands. */
class OnlyRefusals extends Diagnostics {
  constructor() {
    super("the API server");
  }

  override error(): void {}
}
