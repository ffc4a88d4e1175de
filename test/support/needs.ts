import { test } from "bun:test";
import { needing } from "../../scripts/lab/test-report";
import { isRoot } from "../../scripts/tool";

export const onDocker = !process.env.PODWRIGHT_TEST_CRI;

/** A test that is skipped where the machine lacks something. `npm test` then names both. */
export function testNeeding(need: string, isMet: boolean) {
  return (name: string, body: () => Promise<unknown>, timeoutMs?: number) =>
    isMet ? test(name, body, timeoutMs) : test.skip(needing(name, need), body);
}

export const rootTest = testNeeding("root", isRoot());

/** For what only Docker has, such as its bridge and its restarts. */
export const dockerTest = testNeeding("Docker and root", isRoot() && onDocker);

export const testWith = (program: string) => testNeeding(program, Bun.which(program) !== null);
