// A real kubelet and containerd in qemu, for `npm run kubelet`, which sets up the network that it needs.
import { createHash } from 'node:crypto';
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../../scripts/build/paths.ts';
import { guestFiles, hostFiles, hostProgram } from '../../../scripts/tools/guest.ts';
import { pinnedProgram, systemProgram } from '../../../scripts/tools/programs.ts';
import { Child, output } from '../child.ts';
import { scratchFolder } from '../cleanup.ts';

export const IS_REAL_KUBELET = process.env.JUMPHOST_TEST_KUBELET === 'real';
export const IMAGE = 'localhost/sleep:1';
/** Under this address, the guest reaches the host's loopback ports. */
export const HOST_ADDRESS = '10.9.0.1';
export const TAP = 'guest';

const MODULE_FOLDERS = ['crypto', 'lib', 'net', 'drivers/net', 'fs/overlayfs'];

/** The kubelet registers as `node`. All that the guest prints is the child's `stdout`. */
export async function startGuest(kubeconfig: string): Promise<Child> {
  const host = await hostFiles();
  const [kernel = ''] = readdirSync(join(host, 'usr/lib/modules'));
  const folder = scratchFolder();
  const root = join(folder, 'root');
  const options = { recursive: true, verbatimSymlinks: true };
  cpSync(await guestFiles(), root, options);
  cpSync(join(ROOT, 'test/support/real-kubelet/root'), root, options);
  cpSync(await pinnedProgram('kubelet'), join(root, 'usr/bin/kubelet'));
  for (const name of MODULE_FOLDERS) {
    const path = join('usr/lib/modules', kernel, 'kernel', name);
    cpSync(join(host, path), join(root, path), options);
  }
  for (const name of ['bin', 'sbin', 'lib', 'lib64']) symlinkSync(`usr/${name}`, join(root, name));
  await output([...(await hostProgram('usr/sbin/depmod')), '--basedir', root, kernel]);
  writeFileSync(join(root, 'etc/kubeconfig'), kubeconfig);
  await writeImage(root);
  // The guest has a driver for NVMe built in, and so needs no initrd.
  const disk = join(folder, 'disk');
  await output([systemProgram('mke2fs'), '-q', '-t', 'ext4', '-O', '^has_journal', '-d', root, disk, '2G']);

  return new Child([
    ...(await hostProgram('usr/bin/qemu-system-x86_64')),
    ...'-accel tcg -cpu qemu64 -smp 2 -m 2G -nodefaults -display none -serial stdio -no-reboot'.split(' '),
    ...['-L', join(host, 'usr/share/seabios'), '-L', join(host, 'usr/share/qemu')],
    ...['-kernel', join(host, 'boot', `vmlinuz-${kernel}`)],
    ...[
      '-drive',
      `id=disk,if=none,format=raw,cache=unsafe,file=${disk}`,
      '-device',
      'nvme,drive=disk,serial=1',
    ],
    ...[
      '-append',
      'root=/dev/nvme0n1 rw rootwait init=/init console=ttyS0 quiet panic=-1 no_timer_check mitigations=off',
    ],
    ...['-netdev', `tap,id=net,ifname=${TAP},script=no,downscript=no`],
    ...['-device', 'virtio-net-pci,netdev=net,romfile='],
  ]);
}

/** One image serves as sandbox and as container. As process 1, its `sleep` ignores a pod's grace period. */
async function writeImage(root: string): Promise<void> {
  const [folder, busybox] = [scratchFolder(), join(root, 'usr/bin/busybox')];
  mkdirSync(join(folder, 'layer'));
  cpSync(busybox, join(folder, 'layer/sleep'));
  await output([busybox, 'tar', '-cf', '../layer.tar', 'sleep'], { cwd: join(folder, 'layer') });
  const digest = createHash('sha256')
    .update(readFileSync(join(folder, 'layer.tar')))
    .digest('hex');
  const config = {
    architecture: 'amd64',
    os: 'linux',
    config: { Entrypoint: ['/sleep', '100000'] },
    rootfs: { type: 'layers', diff_ids: [`sha256:${digest}`] },
  };
  writeFileSync(join(folder, 'config.json'), JSON.stringify(config));
  const manifest = [{ Config: 'config.json', RepoTags: [IMAGE], Layers: ['layer.tar'] }];
  writeFileSync(join(folder, 'manifest.json'), JSON.stringify(manifest));
  const members = ['manifest.json', 'config.json', 'layer.tar'];
  await output([busybox, 'tar', '-cf', join(root, 'image.tar'), ...members], { cwd: folder });
}
