#!/bin/sh
# The range lives as long as the supervisor holds this pipe open, and the supervisor as long as the harness does.
# The timer covers a harness that dies before it has started the supervisor.
mkfifo -m 600 /run/lease
(sleep 45 && kill $$) &
exec 3</run/lease
kill $!
cat <&3
