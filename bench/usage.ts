import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

/** Memory, and milliseconds of CPU, of a whole process group. Where there is no /proc, the peak is only the present size. */
export function usageOf(leader: number) {
  const rows = execFileSync('ps', ['-A', '-o', 'pgid=,pid=,rss='], { encoding: 'utf8' })
    .trim()
    .split('\n')
    .map((row) => row.trim().split(/\s+/).map(Number));
  const usage = { megabytes: 0, peakMegabytes: 0, cpu: 0 };
  for (const [, pid, kibibytes] of rows.filter(([group]) => group === leader)) {
    const proc = (file) => (existsSync(`/proc/${pid}/${file}`) ? readFileSync(`/proc/${pid}/${file}`, 'utf8') : '');
    const [userTicks, systemTicks] = proc('stat').split(') ').at(-1).split(' ').slice(11, 13).map(Number);
    usage.megabytes += (kibibytes * 1024) / 1e6;
    usage.peakMegabytes += (Number(/VmHWM:\s*(\d+)/.exec(proc('status'))?.[1] ?? kibibytes) * 1024) / 1e6;
    usage.cpu += (userTicks + systemTicks) * 10;
  }
  return usage;
}
