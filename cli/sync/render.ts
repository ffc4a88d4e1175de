import { resolve } from "node:path";
import { systemClock } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { STDIN } from "../../core/model/sync";
import type { RenderOptions } from "../../core/render/render-job";
import { createRenderer } from "../../core/render/renderer";
import { InputFiles } from "../../core/sources/input-files";
import { isNamed } from "../../core/sources/manifest-files";
import { overlaysQuestion, type Rendering, type Survey } from "../../core/sources/renderer";
import { interruption } from "../interruption";

/** renderFiles renders those of the files that need it, and says which only go into others. The user has typed `paths`. */
export async function renderFiles(
  origins: string[],
  paths: string[],
  options: Omit<RenderOptions, "clock">,
): Promise<{ renderings: Map<string, Rendering>; leftOut: Survey["leftOut"] }> {
  const renderer = createRenderer({ ...options, clock: systemClock });
  const named = paths.map((path) => resolve(path));
  const inputs = new InputFiles();
  // A pipe, as of `<(command)`, can be read only once.
  const files = origins.filter((origin) => origin !== STDIN && inputs.look(origin) === "file");
  const { rendered, leftOut, overlays } = renderer.survey(
    new Map(files.map((origin) => [origin, { version: "", isNamed: isNamed(origin, named) }])),
    inputs,
  );
  if (overlays.length > 0) throw new Failure("usage", overlays.map((one) => overlaysQuestion(one, "sync")).join("\n"));
  if (rendered.size === 0) return { renderings: new Map(), leftOut };

  // Ctrl-C must end the tools, and leave no decrypted file behind.
  const interrupted = interruption();
  const render = async (origin: string) =>
    [origin, await renderer.render(origin, new InputFiles(), interrupted)] as const;
  const renderings = new Map(await Promise.all([...rendered].map(render)));
  if (interrupted.aborted)
    throw new Failure("failed", "the sync was interrupted while it rendered. Nothing was changed.");
  return { renderings, leftOut };
}
