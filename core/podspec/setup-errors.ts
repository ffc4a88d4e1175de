import { SetupError, type WaitingReason } from "../model/pod-setup";

// The reasons and wordings are the kubelet's, since people search for them.

export function configError(message: string): SetupError {
  return new SetupError("CreateContainerConfigError", message);
}

export function sandboxError(message: string): SetupError {
  return new SetupError("ContainerCreating", message);
}

export function volumeError(volume: string, message: string): SetupError {
  return sandboxError(`MountVolume.SetUp failed for volume "${volume}" : ${message}`);
}

/** Runs a check that may throw a SetupError, and returns that as a value. */
export function waitingReasonFrom(check: () => void): WaitingReason | undefined {
  try {
    check();
    return undefined;
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    return { reason: error.reason, message: error.message };
  }
}
