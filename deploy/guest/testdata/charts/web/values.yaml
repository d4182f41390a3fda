# What the server answers.
page: default page
# The container exits as soon as it has started.
crash: false
# An upgrade's hook waits for the file /srv/gate/open on the node.
gate: false
