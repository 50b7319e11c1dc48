// Every tool is installed at first use. Doing it beforehand keeps downloads out of the tests' time limits.
import { pythonWithAsyncSsh } from './asyncssh.ts';
import { toolchain } from './gcc.ts';
import { carriedLibraries } from '../release/linux-entry/libraries.ts';
import { awsCli, awsStandInProgram } from './aws.ts';
import { type Core, coreProgram } from './cores.ts';
import { qemuAmd64, smallSystem } from './other-systems.ts';
import { kubeletProgram } from './kubelet.ts';
import { dropbearDaemon, pinnedProgram, program, sshdDaemon } from './programs.ts';
import { providerProgram, USUAL_PROVIDERS } from './providers.ts';

export async function installMatrixTools(cores: readonly Core[]): Promise<void> {
  await sshdDaemon('system');
  for (const core of cores) await coreProgram(core);
  for (const name of ['kubernetes', 'null'] as const) await providerProgram(name);
  for (const name of ['etcd', 'kube-apiserver'] as const) await pinnedProgram(name);
}

export async function installTestTools(): Promise<void> {
  await installMatrixTools(['terraform-1.15.5', 'terraform-1.5.7', 'terraform-1.3.9', 'opentofu-1.11.5']);
  await awsStandInProgram();
  await awsCli();
  await dropbearDaemon();
  await pythonWithAsyncSsh();
  for (const name of USUAL_PROVIDERS) await providerProgram(name);
  for (const name of ['sshd', 'postgres'] as const) await pinnedProgram(name);
  await pinnedProgram('terragrunt');
  await pinnedProgram('kubectl');
  await kubeletProgram();
  await program('actionlint');
  await qemuAmd64();
}

export async function installReleaseTestTools(): Promise<void> {
  await sshdDaemon('system');
  for (const core of ['terraform-1.15.5', 'terraform-1.5.7', 'opentofu-1.11.5'] as const)
    await coreProgram(core);
  for (const name of ['codesign', 'node', 'libdeflate-gzip'] as const) await pinnedProgram(name);
  for (const arch of ['x64', 'arm64'] as const) await toolchain(arch).then(() => carriedLibraries(arch));
  await smallSystem();
  await pinnedProgram('arm64-apple-darwin20.0.0-codesign_allocate');
}
