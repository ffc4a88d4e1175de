import type { Container } from "../model/pod";
import type { Instance } from "../model/record";

/** The limits that hold for the instance, of those that it was given. */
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
