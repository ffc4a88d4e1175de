import type { Instance } from "../model/record";

/** Says how a run has crashed. It returns nothing if the run goes on, has ended well, or was told to stop. */
export function crashOf({ exit, stop, unhealthy }: Instance): string | undefined {
  if (!exit || exit.withSandbox) return undefined;
  if (unhealthy) return `failed its ${unhealthy} ${unhealthy === "postStart" ? "hook" : "probe"}`;
  if (exit.code === 0 || stop) return undefined;
  if (exit.reason === "StartError") return "could not be started";
  return `exited with code ${exit.code}${exit.reason === "Error" ? "" : ` (${exit.reason})`}`;
}
