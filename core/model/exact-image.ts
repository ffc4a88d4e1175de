/** The keys are image names as the manifest has them. */
export type ImagesByName = Record<string, ExactImage>;

export interface ExactImage {
  id: string;
  /** The image can be pulled again as `repository@digest`. */
  repoDigest?: string;
  /** The name stood for the image with this ID when a rollback chose `id` instead. */
  tagged?: string;
}
