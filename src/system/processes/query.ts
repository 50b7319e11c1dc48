export const QUERY_TIMEOUT_MS = 10_000;
const MOST_OUTPUT_BYTES = 64 * 1024 * 1024;

/** What a system tool printed. Its exit code is ignored, since lsof fails if one of several ports has no socket. */
export async function query(
  program: string,
  args: readonly string[],
  env: NodeJS.ProcessEnv,
): Promise<string> {
  // Linux never gets here, so it does not pay for loading this.
  const { execFile } = await import('node:child_process');
  return new Promise((resolve) => {
    execFile(
      program,
      args,
      { env, timeout: QUERY_TIMEOUT_MS, maxBuffer: MOST_OUTPUT_BYTES, windowsHide: true },
      (_, stdout) => resolve(stdout),
    );
  });
}
