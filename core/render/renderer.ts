import { Semaphore } from "../lib/semaphore";
import type { Renderer } from "../sources/renderer";
import { ChartArchives } from "./chart-repository";
import { RenderJob, type RenderOptions } from "./render-job";
import { Surveyor } from "./survey";
import { Workspace } from "./workspace";

/** This is more than a small server has cores, so that a tool that hangs does not hold up the other apps. */
const AT_ONCE = 4;

export function createRenderer(options: RenderOptions): Renderer {
  const [surveyor, archives, turns] = [new Surveyor(), new ChartArchives(), new Semaphore(AT_ONCE)];
  return {
    survey(files, inputs) {
      const survey = surveyor.survey(files, inputs);
      for (const path of options.chart?.valuesFiles ?? []) survey.leftOut.set(path, undefined);
      return survey;
    },
    render: (origin, inputs, signal) =>
      turns.take(async () => {
        await using work = new Workspace(inputs, options.clock, signal);
        return await new RenderJob(origin, work, archives, options).run();
      }),
  };
}
