from datetime import timedelta

from fastapi import APIRouter, Request

from conceptloop.app.accounts import access, invitations, schemas, service, sign_in, tokens
from conceptloop.app.accounts.access import Administrator, CurrentUser, EngineerProject
from conceptloop.app.web import Db

router = APIRouter(prefix="/api", tags=["Accounts"])


@router.get("/me")
def get_me(user: CurrentUser) -> schemas.Person:
    return schemas.Person.model_validate(user)


@router.put("/me/name", status_code=204)
def change_my_name(change: schemas.NameChange, db: Db, user: CurrentUser) -> None:
    service.rename(db, user, change.name)


@router.put("/me/password", status_code=204)
def change_my_password(change: schemas.PasswordChange, request: Request, db: Db, user: CurrentUser) -> None:
    """Signs you out of every browser. API tokens go on working."""
    sign_in.change_password(db, user, change.current, change.new, access.address_of(request))


@router.get("/me/tokens")
def list_my_tokens(db: Db, user: CurrentUser) -> list[schemas.ApiToken]:
    return [schemas.ApiToken.model_validate(token) for token in tokens.api_tokens(db, user)]


@router.post("/me/tokens", status_code=201)
def create_token(new: schemas.NewToken, db: Db, user: CurrentUser) -> schemas.IssuedToken:
    """The token can do whatever you can."""
    return schemas.IssuedToken(token=tokens.issue(db, user, "api", timedelta(days=new.days), new.name))


@router.delete("/me/tokens/{token_id}", status_code=204)
def revoke_token(token_id: int, db: Db, user: CurrentUser) -> None:
    tokens.revoke_api_token(db, user, token_id)


@router.get("/people")
def list_people(db: Db, _: Administrator) -> list[schemas.Person]:
    return [schemas.Person.model_validate(person) for person in service.all_users(db)]


@router.put("/people/{user_id}", status_code=204)
def change_person(user_id: int, change: schemas.PersonChange, db: Db, _: Administrator) -> None:
    """Switching someone off revokes their sessions, tokens and open invitations."""
    service.change_user(db, service.get_user(db, user_id), role=change.role, active=change.active)


@router.post("/people/{user_id}/reset", status_code=201)
def create_reset_link(user_id: int, request: Request, db: Db, _: Administrator) -> schemas.Link:
    """A link with which the person chooses a new password."""
    person = service.get_user(db, user_id)
    return schemas.Link(url=sign_in.reset_link(db, person, access.public_address(request)))


@router.get("/invitations")
def list_invitations(db: Db, _: Administrator) -> list[schemas.OpenInvitation]:
    return [schemas.OpenInvitation.model_validate(one) for one in invitations.open_invitations(db, None)]


@router.post("/invitations", status_code=201)
def invite(
    new: schemas.NewInvitation, request: Request, db: Db, user: Administrator
) -> schemas.IssuedInvitation:
    """Invite someone to the server, with no project."""
    return invitations.invite(db, user, None, new, access.public_address(request))


@router.delete("/invitations/{invitation_id}", status_code=204)
def revoke_invitation(invitation_id: int, db: Db, _: Administrator) -> None:
    invitations.revoke(db, None, invitation_id)


@router.get("/projects/{project_id}/members")
def list_members(db: Db, project: EngineerProject) -> list[schemas.Member]:
    members = service.members(db, project)
    return [schemas.Member(user_id=one.user_id, name=one.user.name, role=one.role) for one in members]


@router.post("/projects/{project_id}/members", status_code=204)
def add_member(new: schemas.NewMember, db: Db, project: EngineerProject) -> None:
    """Add someone who has an account, or change a member's role."""
    service.add_member(db, project, service.named_user(db, new.name), new.role)


@router.delete("/projects/{project_id}/members/{user_id}", status_code=204)
def remove_member(user_id: int, db: Db, project: EngineerProject) -> None:
    service.remove_member(db, project, service.get_user(db, user_id))


@router.get("/projects/{project_id}/invitations")
def list_project_invitations(db: Db, project: EngineerProject) -> list[schemas.OpenInvitation]:
    return [schemas.OpenInvitation.model_validate(one) for one in invitations.open_invitations(db, project)]


@router.post("/projects/{project_id}/invitations", status_code=201)
def invite_to_project(
    new: schemas.NewProjectInvitation, request: Request, db: Db, user: CurrentUser, project: EngineerProject
) -> schemas.IssuedInvitation:
    return invitations.invite(db, user, project, new, access.public_address(request))


@router.delete("/projects/{project_id}/invitations/{invitation_id}", status_code=204)
def revoke_project_invitation(invitation_id: int, db: Db, project: EngineerProject) -> None:
    invitations.revoke(db, project, invitation_id)
