// What `knockon completion` prints. Each script only passes the words to `knockon __complete`, and shows its answer.

export const COMPLETION_SCRIPTS = {
  bash: `_knockon() {
  local line=\${COMP_LINE:0:COMP_POINT} words answer
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=('')
  # bash replaces only what follows a colon, as in the name of an EKS context.
  local word=\${words[\${#words[@]}-1]#-*=}
  local kept=\${word%"$2"}
  COMPREPLY=()
  while IFS=$'\\t' read -r answer _; do
    case $answer in
      :0) compopt -o default 2>/dev/null ;;
      :6) compopt -o nospace 2>/dev/null ;;
      :*) ;;
      *) COMPREPLY+=("$(printf %q "\${answer#"$kept"}")") ;;
    esac
  done < <(knockon __complete -- "\${words[@]:1}" 2>/dev/null </dev/null)
}
complete -F _knockon knockon`,

  zsh: `#compdef knockon
_knockon() {
  local -a answers
  answers=("\${(@f)$(knockon __complete -- "\${(@Q)words[2,CURRENT]}" 2>/dev/null </dev/null)}")
  local directive=$answers[-1]
  answers=("\${(@)answers[1,-2]//:/\\\\:}")
  answers=("\${(@)answers//$'\\t'/:}")
  compset -P '-*='
  case $directive in
    :0) _files ;;
    :6) _describe knockon answers -S '' ;;
    *) _describe knockon answers ;;
  esac
}
if [[ $funcstack[1] == _knockon ]]; then _knockon; else compdef _knockon knockon; fi`,

  fish: `function __knockon_complete
    set -l words (commandline -opc)
    set -e words[1]
    set -l word (commandline -ct)
    set -l flag (string match -r -- '^-[^=]*=' "$word")
    set -l answers (knockon __complete -- $words "$word" 2>/dev/null </dev/null)
    if test "$answers[-1]" = :0
        set answers (__fish_complete_path (string replace -r -- '^-[^=]*=' '' "$word"))
    end
    for answer in (string match -v -- ':*' $answers)
        printf '%s%s\\n' "$flag" $answer
    end
end
complete -c knockon -f -a '(__knockon_complete)'`,

  // kubectl completes a plugin's arguments by running the program of this name.
  kubectl: `#!/bin/sh
exec kubectl-knockon __complete -- "$@"`,
};
