import type { SettingsSource } from '../model/bastion-settings.ts';
import { detailOf, type Problem, problemOf, type SettingPath, TITLES } from '../model/problem.ts';
import type { AttributePath, Diagnostic } from '../plugin/diagnostic.ts';
import type { Bastion } from '../settings/bastion.ts';
import { LEG_BLOCKS } from '../settings/leg-blocks.ts';

/** How a block's attributes relate to the settings that a problem names. */
export interface DiagnosticScope {
  readonly source: SettingsSource;
  readonly from?: Bastion['from'];
  /** The attribute that names the tunnel's target. */
  readonly targetAttribute?: string;
}

function formatPath(path: SettingPath): string {
  return path
    .map((step, index) => (typeof step === 'number' ? `[${step}]` : index > 0 ? `.${step}` : step))
    .join('');
}

function pathOf(
  { bastionSetting, tunnelSetting }: Problem,
  scope: DiagnosticScope,
): AttributePath | undefined {
  if (bastionSetting && scope.source === 'bastion') {
    // A leg's block stands beside `bastion`, and not within it.
    const inBlock = LEG_BLOCKS.some(({ name }) => name === bastionSetting[0]);
    return inBlock ? bastionSetting : ['bastion', ...bastionSetting];
  }
  const attribute = tunnelSetting === 'target' ? scope.targetAttribute : tunnelSetting;
  return attribute === undefined ? undefined : [attribute];
}

/** A diagnostic can point only into the block at hand, as it is written now. Any other setting is named. */
export function describeSetting(
  { bastionSetting }: Problem,
  { source, from }: DiagnosticScope,
): string | undefined {
  if (!bastionSetting?.length || (source !== 'provider' && !from)) return undefined;
  const setting = `${formatPath(bastionSetting)} of the ${source === 'provider' ? 'provider block' : 'tunnel'}`;
  return `Setting: ${setting}${from ? `, as ${from} has it` : ''}`;
}

export function diagnosticOf(
  severity: Diagnostic['severity'],
  problem: Problem,
  scope?: DiagnosticScope,
): Diagnostic {
  const line = scope && describeSetting(problem, scope);
  const setting = line ? `${problem.hop || problem.stage ? '\n' : '\n\n'}${line}` : '';
  return {
    severity,
    summary: TITLES[problem.code],
    detail: detailOf(problem) + setting,
    path: scope && pathOf(problem, scope),
  };
}

export function invalid(path: AttributePath, cause: string, remedy: string): Diagnostic {
  return { ...diagnosticOf('error', { code: 'invalid-setting', cause, remedy }), path };
}

/** An error that knows the block it came from. */
export class ScopedError extends Error {
  readonly diagnostic: Diagnostic;

  constructor(cause: unknown, scope: DiagnosticScope) {
    super(problemOf(cause).cause, { cause });
    this.diagnostic = diagnose(cause, scope);
  }
}

export function diagnose(error: unknown, scope?: DiagnosticScope): Diagnostic {
  return error instanceof ScopedError ? error.diagnostic : diagnosticOf('error', problemOf(error), scope);
}
