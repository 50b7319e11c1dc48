// The `kubernetes` block, completed from the `KUBE_` variables.
import { invalidSetting } from '../../model/setting.ts';
import { type Machine, variable } from '../../system/machine.ts';
import { givenPath, pathsOf } from '../../system/paths.ts';
import type { Written } from '../kind.ts';
import { KUBERNETES_ATTRIBUTES, VARIABLES } from './attributes.ts';
import { KUBERNETES } from './spec.ts';

export type WrittenCluster = Written<typeof KUBERNETES_ATTRIBUTES>;
type TextName = keyof typeof VARIABLES;

export type ClusterSettings = Readonly<Partial<Record<Exclude<TextName, 'config_path'>, string>>> & {
  /** Absolute paths. */
  readonly files: readonly string[];
  readonly insecure: boolean;
  readonly exec: WrittenCluster['exec'];
};

export function clusterSettings(written: WrittenCluster, machine: Machine): ClusterSettings {
  const texts = (Object.keys(VARIABLES) as TextName[]).map(
    (name) => [name, textSetting(name, written, machine)] as const,
  );
  return {
    ...Object.fromEntries(texts),
    files: filesOf(written, machine),
    insecure: written.insecure ?? insecureInEnvironment(machine),
    exec: written.exec,
  };
}

function textSetting(name: TextName, written: WrittenCluster, machine: Machine): string | undefined {
  const own = written[name] ?? '';
  const text = own === '' ? variable(machine, VARIABLES[name]) : own;
  const attribute = KUBERNETES_ATTRIBUTES[name];
  const fault = text !== undefined && 'check' in attribute ? attribute.check(text) : undefined;
  if (fault === undefined) return text;
  throw invalidSetting([KUBERNETES, name], `${own === '' ? VARIABLES[name] : name} is not valid.`, fault);
}

function filesOf(written: WrittenCluster, machine: Machine): string[] {
  const choices = [
    [written.config_path],
    written.config_paths,
    [variable(machine, VARIABLES.config_path)],
    variable(machine, 'KUBE_CONFIG_PATHS')?.split(pathsOf(machine).delimiter),
  ];
  const paths = choices.find((choice) => choice?.some(Boolean)) ?? [];
  return paths.flatMap((path) => givenPath(path, [KUBERNETES, 'config_path'], machine) ?? []);
}

function insecureInEnvironment(machine: Machine): boolean {
  const text = variable(machine, 'KUBE_INSECURE') ?? 'false';
  if (/^(1|t|true)$/i.test(text)) return true;
  if (/^(0|f|false)$/i.test(text)) return false;
  throw invalidSetting([KUBERNETES, 'insecure'], 'KUBE_INSECURE is not valid.', 'Set it to true or false.');
}
