import { afterAll } from "bun:test";
import { finishRun } from "./after-run";

// Only a preloaded hook spans all files, and `bun test` emits no exit event.
afterAll(finishRun);
