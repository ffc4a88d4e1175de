import { usedPercent } from "../host/pressure";
import { ImageCollector } from "../images/collector";
import { ImageFetcher } from "../images/fetcher";
import { ImageAccess } from "../images/image-access";
import { PulledImages } from "../images/pulled-images";
import type { RuntimeInfo } from "../model/engine";
import type { AgentOptions } from "./options";

type Parts = Pick<AgentOptions, "runtime" | "store" | "clock" | "logger" | "policy">;

/** Pulls are remembered whether or not images are collected, so that collection can be turned on later. */
export function nodeImages(parts: Parts, engine: RuntimeInfo): Pick<AgentOptions, "images" | "imageCollector"> {
  const { runtime, store, clock, logger, policy } = parts;
  const pulled = new PulledImages({ runtime, store, clock, logger });
  const images = new ImageFetcher({ runtime: pulled, access: new ImageAccess({ runtime, store, logger }), clock });
  if (!policy.imageCollection) return { images };
  const imageCollector = new ImageCollector({
    ...policy.imageCollection,
    pulled,
    runtime,
    usedPercent: () => usedPercent(engine.imageRoot),
    clock,
    logger,
  });
  return { images, imageCollector };
}
