import type { ContainerConfig, ContainerIdentity, Mount } from "../model/container-config";
import { type Container, DEFAULT_TERMINATION_MESSAGE_PATH } from "../model/pod";
import type { RunningPodContext } from "../model/pod-setup";
import { traitsOf } from "../model/source-traits";
import { environmentOf, expand } from "./environment";
import { resourcesOf } from "./resources";
import { namespacesOf } from "./sandbox-config";
import { type SecurityFacts, securityOf } from "./security";

export function containerConfigOf(
  context: RunningPodContext,
  container: Container,
  identity: ContainerIdentity,
  facts: SecurityFacts & { imageID: string; mounts: Mount[] },
): ContainerConfig {
  const { pod, node, sandbox } = context;
  // HOSTNAME is left to the engine. As in a cluster, the image's variables and these override it.
  const environment = environmentOf(context, container);
  const expanded = (words: string[] | undefined): string[] | undefined =>
    words?.length ? words.map((word) => expand(word, environment)) : undefined;
  return {
    identity,
    sandbox: sandbox.id,
    namespaces: namespacesOf(pod),
    image: facts.imageID,
    command: expanded(container.command),
    args: expanded(container.args),
    env: [...environment],
    workingDir: container.workingDir || undefined,
    stdin: container.stdin ?? false,
    stdinOnce: container.stdinOnce ?? false,
    tty: container.tty ?? false,
    stopSignal: container.lifecycle?.stopSignal,
    ...(traitsOf({ source: { kind: identity.source } }).restartedByEngine && { restartOnFailure: true }),
    mounts: facts.mounts,
    security: securityOf(pod, container, { ...facts, seccompDefault: context.seccompDefault }),
    resources: resourcesOf(pod, container, node),
    annotations: {
      "io.kubernetes.container.terminationMessagePath":
        container.terminationMessagePath || DEFAULT_TERMINATION_MESSAGE_PATH,
      "io.kubernetes.container.terminationMessagePolicy": container.terminationMessagePolicy || "File",
    },
    runtimeHandler: context.objects.runtimeHandler?.(),
  };
}
