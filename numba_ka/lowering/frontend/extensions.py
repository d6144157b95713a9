def resolve_extension(typer, function, arguments, keywords):
    return None
