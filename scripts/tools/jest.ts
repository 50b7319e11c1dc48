import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT } from '../build/paths.ts';
import { buildProvider } from './build-provider.ts';

/** The part of jest's `--json` report that the scripts read. */
export interface JestReport {
  success: boolean;
  numPassedTests: number;
  numFailedTests: number;
  numRuntimeErrorTestSuites: number;
  testResults: { assertionResults: { ancestorTitles: string[]; title: string; status: string }[] }[];
}

/** For tests under an emulator, whose files take many minutes. */
export const WITH_PROGRESS = ['--reporters=default', '--reporters=./test/support/progress.js'];

export function buildAndTest(args: string[], env: Record<string, string> = {}): JestReport {
  buildProvider();
  return runJest(args, env);
}

export function runJest(args: string[], env: Record<string, string> = {}): JestReport {
  const folder = mkdtempSync(join(tmpdir(), 'jumphost-jest-'));
  const report = join(folder, 'report.json');
  try {
    const jest = [join(ROOT, 'node_modules/jest/bin/jest.js'), '--json', `--outputFile=${report}`];
    spawnSync(process.execPath, [...jest, ...args], {
      cwd: ROOT,
      stdio: 'inherit',
      env: { ...process.env, ...env },
    });
    if (!existsSync(report)) throw new Error('Jest ended without a report.');
    return JSON.parse(readFileSync(report, 'utf8')) as JestReport;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Prints the closing line and sets the exit code. A test file that could not load counts as one failure. */
export function conclude(report: JestReport): void {
  const failed = report.numFailedTests + report.numRuntimeErrorTestSuites;
  console.log(`${report.numPassedTests} passed, ${report.success ? failed : Math.max(failed, 1)} failed`);
  process.exitCode = report.success ? 0 : 1;
}
