#!/bin/sh
# The starter runs this as the job's user, in the job's namespace, once the job's processes are gone. It leaves the
# exact byte counts in the file that the starter's last update to the job ad is read from.
PATH=/usr/bin:/bin
ad=${_CONDOR_JOB_AD%/*}/.update.ad

while IFS=': ' read -r device bytes_in _ _ _ _ _ _ _ bytes_out _; do
    [ "$device" = eth0 ] && break
done </proc/net/dev

# The startd refreshes that file with older counts by way of this name. A directory there stops it.
for _ in 1 2 3; do
    mkdir "$ad.tmp" 2>/dev/null && break
    rm -rf "$ad.tmp"
done
# The job may have put something else in the file's place.
if [ -L "$ad" ] || { [ -e "$ad" ] && ! { [ -f "$ad" ] && [ -w "$ad" ]; }; }; then
    rm -rf "$ad"
fi
printf 'NetworkInUsage = %s\nNetworkOutUsage = %s\n' "$bytes_in" "$bytes_out" >>"$ad"
