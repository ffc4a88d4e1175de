export interface Check {
  name: string;
  /** `skipped`: another check's fault hides the answer. */
  result: "ok" | "warning" | "failed" | "skipped";
  /** What was found, and how to fix it. */
  message: string;
}

export type CheckResult = [result: Check["result"], message: string];
