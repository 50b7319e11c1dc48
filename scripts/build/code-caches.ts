// Run as a program: `write FOLDER` puts a code cache beside each script in the folder, and `check FOLDER` fails
// unless a newly started Node accepts them all.
//
// Node's own code cache for an executable is taken before anything ran, so it holds hardly a function. These hold
// every function. A cache taken after a trial run would be smaller, but would depend on that run's timing.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';

const [action, folder = ''] = process.argv.slice(2);

for (const filename of readdirSync(folder).sort()) {
  // A cloud's library runs once for each token, and its cache would be most of its size in a zip.
  if (!filename.endsWith('.js') || /library-\w+\.js$/.test(filename)) continue;
  const source = readFileSync(join(folder, filename), 'latin1');
  const cache = join(folder, `${filename}.cache`);
  if (action === 'write') {
    setFlagsFromString('--no-lazy');
    const script = new Script(source, { filename });
    // A cache fits only the flags under which it was written.
    setFlagsFromString('--lazy');
    writeFileSync(cache, script.createCachedData());
  } else if (new Script(source, { filename, cachedData: readFileSync(cache) }).cachedDataRejected) {
    throw new Error(`V8 rejects the code cache of ${filename}.`);
  }
}
