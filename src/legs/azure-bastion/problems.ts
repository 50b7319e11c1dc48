import { JumphostError, type Problem } from '../../model/problem.ts';
import { BLOCK } from './spec.ts';

export function noAzureCredentials(cause: string, remedy: string, status = 400): JumphostError {
  const [stage, transient] = ['login' as const, isBusy(status)];
  return new JumphostError({
    code: 'azure-credentials',
    stage,
    cause,
    remedy,
    transient,
    bastionSetting: [BLOCK],
  });
}

export function azureUnreachable(cause: string, transient: boolean): Problem {
  const remedy =
    'Check that this machine can reach Azure, and `environment`. Behind a proxy, set HTTPS_PROXY. If that inspects ' +
    'TLS, name its authority in SSL_CERT_FILE.';
  return { code: 'azure-unreachable', stage: 'connect', cause, remedy, transient };
}

export function azureRefused(setting: string, cause: string, remedy: string, status = 400): JumphostError {
  return new JumphostError({
    code: status === 401 || status === 403 ? 'azure-denied' : 'azure-refused',
    stage: 'connect',
    cause,
    remedy: isBusy(status) ? 'Try again later, or raise connect_timeout.' : remedy,
    transient: isBusy(status),
    bastionSetting: [BLOCK, setting],
  });
}

function isBusy(status: number): boolean {
  return status === 429 || status >= 500;
}
