/** A ContainerID names a container in one runtime. It is never passed as a bare string. */
export interface ContainerID {
  readonly runtime: string;
  readonly id: string;
}

/** Returns `docker://<id>`, as a pod's status shows it. */
export function formatContainerID({ runtime, id }: ContainerID): string {
  return `${runtime}://${id}`;
}

export function parseContainerID(text: string): ContainerID | undefined {
  const [, runtime, id] = /^([^:/]+):\/\/(.+)$/.exec(text) ?? [];
  return runtime && id ? { runtime, id } : undefined;
}

export function sameContainer(a: ContainerID | undefined, b: ContainerID | undefined): boolean {
  return a !== undefined && a.runtime === b?.runtime && a.id === b.id;
}
