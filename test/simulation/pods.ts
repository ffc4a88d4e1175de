import { uidOf } from "../../core/manifests/identity";
import { allContainers, type Container, type Pod } from "../../core/model/pod";
import type { Random } from "./random";

/** `late` is in no registry until someone pushes it. */
export const IMAGES = { local: "local:1", remote: "remote:1", late: "late:1" };

/** Its containers are named for their roles: `init0`, `side1`, `app0`. */
export function randomPod(random: Random, name: string, serial: number): Pod {
  const restartPolicy = random.pick(["Always", "Always", "OnFailure", "Never"]);
  const initContainers = Array.from({ length: random.pick([0, 0, 1, 2, 3]) }, (_, index) =>
    random.chance(0.5)
      ? { name: `init${index}`, image: randomImage(random) }
      : { ...randomContainer(random, `side${index}`), restartPolicy: "Always" },
  );
  const pod = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      name,
      namespace: "default",
      uid: uidOf({ name, serial }),
    },
    spec: {
      restartPolicy,
      terminationGracePeriodSeconds: random.pick([0, 1, 5, 30]),
      activeDeadlineSeconds: random.maybe(0.15, 1 + random.below(60)),
      initContainers: initContainers.length > 0 ? initContainers : undefined,
      containers: Array.from({ length: random.pick([1, 1, 2]) }, (_, index) => randomContainer(random, `app${index}`)),
    },
  };
  return JSON.parse(JSON.stringify(pod));
}

export function randomImage(random: Random): string {
  return random.maybe(0.06, IMAGES.late) ?? random.maybe(0.2, IMAGES.remote) ?? IMAGES.local;
}

function randomContainer(random: Random, name: string): Container {
  const exec = { command: ["check"] };
  const probe = () =>
    random.maybe(0.15, { exec, initialDelaySeconds: random.below(3), failureThreshold: 1 + random.below(2) });
  const hook = () => random.maybe(0.5, random.chance(0.5) ? { exec } : { sleep: { seconds: 1 + random.below(8) } });
  return {
    name,
    image: randomImage(random),
    startupProbe: probe(),
    livenessProbe: probe(),
    readinessProbe: probe(),
    lifecycle: random.maybe(0.35, { postStart: hook(), preStop: hook() }),
  };
}

export function describePod(pod: Pod): string {
  const { restartPolicy, terminationGracePeriodSeconds: grace, activeDeadlineSeconds: deadline } = pod.spec;
  const containers = allContainers(pod).map(({ name, image, lifecycle, ...rest }) => {
    const extras = [...Object.keys(rest).filter((key) => key.endsWith("Probe")), ...Object.keys(lifecycle ?? {})];
    return `${name}[${[image, ...extras].join(" ")}]`;
  });
  return [restartPolicy, `grace=${grace}`, deadline && `deadline=${deadline}`]
    .filter(Boolean)
    .concat(containers)
    .join(" ");
}
