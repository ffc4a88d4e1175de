import type { Container } from "../model/pod";
import type { Instance } from "../model/record";

/** Returns the container's limits without those that the engine ignores. */
export function appliedLimits(
  { resources }: Container,
  { ignoredLimits }: Instance,
): Record<string, string> | undefined {
  if (!ignoredLimits) return resources?.limits;
  const applied = Object.entries(resources?.limits ?? {}).filter(
    ([name]) => !ignoredLimits.some((one) => one === name),
  );
  return applied.length > 0 ? Object.fromEntries(applied) : undefined;
}

export function ignoredLimitWarnings({ name, resources }: Container, instance: Instance | undefined): string[] {
  return (instance?.ignoredLimits ?? [])
    .filter((limit) => resources?.limits?.[limit] !== undefined)
    .map(
      (limit) =>
        `container ${name} runs without its ${limit} limit, which the engine cannot apply. See \`podwright status --node\`.`,
    );
}
