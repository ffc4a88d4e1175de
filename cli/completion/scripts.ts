// Each script hands `podwright __complete` the line up to the cursor, so none goes stale after an upgrade. The answer
// is ":files", ":folders", or a line for each candidate: its text, a tab, and what it means.

const BASH = `_podwright() {
  local candidate meaning
  COMPREPLY=()
  while IFS=$'\\t' read -r candidate meaning; do
    case $candidate in
      :files) compopt -o default ;;
      :folders) compopt -o dirnames ;;
      *:) compopt -o nospace; COMPREPLY+=("$candidate") ;;
      *) COMPREPLY+=("$candidate") ;;
    esac
  done < <("\${1/#\\~/$HOME}" __complete "\${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
}
complete -F _podwright podwright`;

const ZSH = `#compdef podwright
_podwright() {
  local -a answer
  answer=(\${(f)"$(\${~\${(Q)words[1]}} __complete "\${words[1,CURRENT-1]} $QIPREFIX$PREFIX" 2>/dev/null)"})
  compset -P 1 '-[^=]#='
  case $answer[1] in
    :files) _files ;;
    :folders) _files -/ ;;
    *:$'\\t') compadd -S '' -- \${answer%$'\\t'} ;;
    *)
      answer=(\${\${answer%$'\\t'}/$'\\t'/:})
      _describe podwright answer
      ;;
  esac
}
if [[ $funcstack[1] == _podwright ]]; then _podwright "$@"; else compdef _podwright podwright; fi`;

const FISH = `function __podwright_complete
    set -l program (string replace -r '^~' $HOME -- (commandline -opc)[1])
    set -l token (commandline -ct)
    set -l flag (string match -r -- '^-[^=]*=' $token; or echo)
    set -l path (string replace -r -- '^-[^=]*=' '' $token)
    set -l answer ($program __complete (commandline -cp | string collect) 2>/dev/null)
    switch "$answer[1]"
        case :files
            set answer (__fish_complete_path $path)
        case :folders
            set answer (__fish_complete_directories $path)
    end
    string join \\n -- $flag$answer
end
complete -c podwright -f -a '(__podwright_complete)'`;

export const SCRIPTS = new Map([
  ["bash", BASH],
  ["zsh", ZSH],
  ["fish", FISH],
]);
