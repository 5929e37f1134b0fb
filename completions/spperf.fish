# Completion for fish. `spperf __complete` computes the candidates: see src/cli/complete.h.

function __spperf_complete
    set -l program (commandline --current-process --tokenize | string replace --regex '^~' $HOME)[1]
    set -l token (commandline --current-token --cut-at-cursor)
    set -l answer ($program __complete (commandline --current-process --cut-at-cursor | string collect) 2>/dev/null)
    switch "$answer[1]"
        case files
            # Complete a command that does not exist, because fish then offers files.
            complete --do-complete "__spperf_unknown $token"
        case folders
            complete --do-complete "__spperf_unknown $token" | string match --entire --regex '/(?:\t|$)'
        case programs
            complete --do-complete "$token"
        case words
            string join \n -- $answer[4..]
    end
end

complete --command spperf --no-files --keep-order --arguments '(__spperf_complete)'
